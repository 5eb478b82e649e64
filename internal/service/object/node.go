package object

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
)

const (
	// gatewayEntry is the supervised gateway's in the job's state directory, and secretEntry holds its key.
	gatewayEntry = "gateway"
	secretEntry  = "gateway.secret"
	// bucketsDir, at the top of the buffer, has the one bucket as a link to the striped tree.
	bucketsDir = "buckets"
	keyID      = "job"
)

var versitygw = service.Program{Name: "versitygw", Package: "versitygw, from Versity, on the compute nodes"}

// Attach serves the striped tree as a bucket, to this node alone.
func (Service) Attach(ctx context.Context, n service.Node, user account.Account, _ json.RawMessage) error {
	path, err := n.Find(versitygw)
	if err != nil {
		return err
	}
	options, err := makeBuckets(n, user.User)
	if err != nil {
		return err
	}
	secret, err := lastingSecret(n.State(secretEntry))
	if err != nil {
		return err
	}
	address := GatewayAddress(n.Token)
	command := append([]string{path, "--port", address, "--region", region, "--quiet", "--keep-alive", "posix"}, options...)
	program, err := n.AsUser(gatewayEntry, user, "net_bind_service", command...)
	if err != nil {
		return err
	}
	program.Env = []string{"ROOT_ACCESS_KEY=" + keyID, "ROOT_SECRET_KEY=" + secret}
	if err := errors.Join(writeCredentials(n.Beside(credentialsName), secret, user.User), supervise.Keep(ctx, program)); err != nil {
		return err
	}
	if err := awaitListener(ctx, address); err != nil {
		return fmt.Errorf("versitygw does not answer: %w %s", err, supervise.LogTail(program.Dir))
	}
	return nil
}

// makeBuckets returns the options that serve them. Their directory is root's, so no second bucket can hide data from the stage-out.
func makeBuckets(n service.Node, user model.User) (options []string, err error) {
	buckets := n.InBuffer(bucketsDir)
	// The gateways of all nodes lock files in the second directory.
	if err := errors.Join(n.MakeDir(buckets, model.User{}, 0o755), n.MakeDir(buckets+"/.vgwlocks", user, 0o700)); err != nil {
		return nil, err
	}
	if err := os.Symlink("../"+model.StripedDir, filepath.Join(buckets, bucket)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if _, probe := unix.Getxattr(buckets, "user.probe", nil); errors.Is(probe, unix.ENOTSUP) {
		options = []string{"--sidecar", buckets + "-meta"}
		err = n.MakeDir(buckets+"-meta", user, 0o700)
	}
	return append(options, "--bucketlinks", buckets), err
}

// lastingSecret keeps the key in a file, so that it stays the same when the daemon restarts.
func lastingSecret(path string) (string, error) {
	if secret, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return string(secret), err
	}
	secret := rand.Text()
	return secret, files.Replace(path, []byte(secret), 0o600)
}

func writeCredentials(path, secret string, user model.User) error {
	text := fmt.Appendf(nil, "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", keyID, secret)
	return errors.Join(files.Replace(path, text, 0o400), os.Lchown(path, int(user.UID), int(user.GID)))
}

func awaitListener(ctx context.Context, address string) error {
	return wait.Poll(ctx, service.StartLimit, 10*time.Millisecond, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Detach stops the gateway.
func (Service) Detach(ctx context.Context, n service.Node) error {
	return errors.Join(files.Remove(n.Beside(credentialsName)), supervise.Stop(ctx, n.State(gatewayEntry)))
}
