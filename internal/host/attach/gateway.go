package attach

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/account"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"

	"golang.org/x/sys/unix"
)

// startLimit bounds the wait for a program's first answer.
const startLimit = time.Minute

var versitygw = backend.Program{Name: "versitygw", Package: "versitygw, from Versity, on the compute nodes"}

// startGateway serves the striped tree as a bucket, to this node alone.
func (j job) startGateway(ctx context.Context, user account.Account) error {
	path, err := versitygw.Path()
	if err != nil {
		return err
	}
	options, err := j.makeBuckets(user.User)
	if err != nil {
		return err
	}
	const keyID = "job"
	secret, err := j.gatewaySecret()
	if err != nil {
		return err
	}
	address := model.GatewayAddress(j.token)
	command := append([]string{path, "--port", address, "--region", model.Region, "--quiet", "--keep-alive", "posix"}, options...)
	program, err := asUser(j.own(gateway), user, "net_bind_service", command...)
	if err != nil {
		return err
	}
	program.Env = []string{"ROOT_ACCESS_KEY=" + keyID, "ROOT_SECRET_KEY=" + secret}
	credentials, text := j.beside(model.CredentialsThing), fmt.Appendf(nil, "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", keyID, secret)
	if err := errors.Join(
		files.Replace(credentials, text, 0o400), os.Lchown(credentials, int(user.UID), int(user.GID)),
		supervise.Keep(ctx, program),
	); err != nil {
		return err
	}
	if err := wait.Poll(ctx, startLimit, 10*time.Millisecond, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}); err != nil {
		return fmt.Errorf("versitygw does not answer: %w %s", err, supervise.LogTail(program.Dir))
	}
	return nil
}

// makeBuckets returns the options that serve them. Their directory is root's, so no second bucket can hide data from the stage-out.
func (j job) makeBuckets(user model.User) (options []string, err error) {
	buckets := j.inBuffer(model.BucketsDir)
	// The gateways of all nodes lock files in the second.
	if err := errors.Join(backend.MakeDir(buckets, model.User{}, 0o755), backend.MakeDir(buckets+"/.vgwlocks", user, 0o700)); err != nil {
		return nil, err
	}
	if err := os.Symlink("../"+model.StripedDir, filepath.Join(buckets, model.Bucket)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if _, probe := unix.Getxattr(buckets, "user.probe", nil); errors.Is(probe, unix.ENOTSUP) {
		options, err = []string{"--sidecar", buckets + "-meta"}, backend.MakeDir(buckets+"-meta", user, 0o700)
	}
	return append(options, "--bucketlinks", buckets), err
}

// gatewaySecret stays the same when the daemon restarts.
func (j job) gatewaySecret() (string, error) {
	path := j.own(gateway + ".secret")
	if secret, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return string(secret), err
	}
	secret := rand.Text()
	_, err := backend.WritePrivate(path, secret)
	return secret, err
}

func (j job) stopGateway(ctx context.Context) error {
	return errors.Join(files.Remove(j.beside(model.CredentialsThing)), supervise.Stop(ctx, j.own(gateway)))
}
