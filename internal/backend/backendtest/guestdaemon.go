package backendtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/host/drive"
	"dataaccelerator/internal/model"
)

// GuestDir holds each guest's directory. On a server it must outlast a reboot.
const GuestDir = "/mnt"

const guestPort = "7000"

var guestAddresses = map[string]string{"s1": "10.9.0.1", "s2": "10.9.0.2", "c1": "10.9.0.3"}

// guestNetwork has servers set LNet up, and the client take its defaults.
func guestNetwork(name string) *backend.Network {
	return &backend.Network{Rails: []model.Rail{{Interface: "eth0", Address: guestAddresses[name]}}, LNet: "tcp", Apply: name != "c1"}
}

// guestDaemon stands in for dacd on a kernel of its own, with a real drive.
type guestDaemon struct {
	name    string
	backend backend.Backend
	drives  *drive.Manager
	network atomic.Pointer[backend.Network]
}

// ServeInGuest takes the calls of a cluster from InGuests, until it is killed. A server adopts and overwrites device.
func ServeInGuest(s Subject, name, device string) error {
	ctx := context.Background()
	dir := filepath.Join(GuestDir, name, "state")
	d := &guestDaemon{name: name, drives: drive.NewManager(drive.Settings{Patterns: []string{device}, Cluster: "0123456789abcdef", Dir: dir})}
	if device != "" {
		if err := d.drives.Adopt(ctx, device, guestDrive(name), false); err != nil {
			return err
		}
	}
	var err error
	d.backend, err = s.New(ctx, backend.Host{
		Name: name, Dir: dir, Device: recordDevice(d.drives.Device), Execute: recordExecute,
		Network: func() (backend.Network, error) { return *d.network.Load(), nil },
	})
	if err := errors.Join(err, os.MkdirAll(dir, 0o700), rpc.RegisterName("daemon", d)); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(guestAddresses[name], guestPort))
	if err != nil {
		return err
	}
	rpc.Accept(listener)
	return errors.New("the listener has failed")
}

func guestDrive(host string) model.DriveID { return model.DriveID("driveofhost" + host) }

// Do makes one call, and tells what commands that took.
func (d *guestDaemon) Do(c Call, step *Step) error {
	if c.Network == nil {
		d.network.Store(guestNetwork(d.name))
	} else {
		d.network.Store(c.Network)
	}
	r := &recorder{step: Step{Host: d.name, Call: c, Devices: map[int]string{}}}
	err := c.make(context.WithValue(context.Background(), recorderKey{}, r), d.backend)
	*step = r.finish()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, step.summary())
	}
	return nil
}

// Erase fails if the backend has not let go of the slice.
func (d *guestDaemon) Erase(s model.Slice, _ *struct{}) error {
	var errs []error
	for _, partition := range s.Partitions() {
		errs = append(errs, d.drives.Erase(context.Background(), partition))
	}
	return errors.Join(errs...)
}

// Script runs bash.
func (d *guestDaemon) Script(text string, output *string) error {
	said, err := exec.Command("bash", "-ec", text).CombinedOutput()
	*output = string(said)
	if err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}
