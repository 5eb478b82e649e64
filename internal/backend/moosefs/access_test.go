package moosefs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api/protocol"
	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

func asOwner(h *bt.Host, args ...string) *exec.Cmd {
	become := []string{"setpriv", "--clear-groups", fmt.Sprint("--reuid=", bt.Owner.UID), fmt.Sprint("--regid=", bt.Owner.GID)}
	return h.Command(append(become, args...)...)
}

func TestAccess(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Plan(c.S1)
	v.Peers = protocol.PeersOf(c.S1.Address)
	v = c.Create(v)
	mount := bt.Call{Method: bt.Mount, Volume: v.ForClient(model.OwnAccess), Path: filepath.Join(c.C1.Dir, "job")}
	dir := filepath.Join(mount.Path, model.StripedDir)

	t.Run("MountWaitsToBeAdmitted", func(t *testing.T) {
		wait, hasty := c.C1.Begin(mount), mount
		hasty.Path, hasty.Limit = mount.Path+"2", time.Second
		wantError(t, c.C1.Do(hasty), "reach the buffer's master")
		v.Peers = protocol.PeersOf(c.S1.Address, c.C1.Address)
		c.Do(bt.Serve, v)
		bt.Must(t, wait())
	})

	t.Run("WrongKey", func(t *testing.T) {
		wrong := mount
		wrong.Path, wrong.Volume.Key = mount.Path+"2", v.KeyFor("other")
		wantError(t, c.C1.Do(wrong), "refuses this host's key")
	})

	t.Run("ToolsPortIsUnreachable", func(t *testing.T) {
		tool := need.Program(t, "mfsgetgoal", mfsmount.Package)
		output, err := asOwner(c.C1, tool, dir).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "can't connect to master") {
			t.Errorf("the tool did not fail to connect: %s", output)
		}
		listeners, err := c.C1.Command("ss", "-Hltn").Output()
		if lines := bytes.Count(listeners, []byte("\n")); err != nil || lines != 1 || !bytes.Contains(listeners, []byte(" 255.255.255.255:")) {
			t.Errorf("the node listens at %s: %v", listeners, err)
		}
	})

	t.Run("SecretsAreHidden", func(t *testing.T) {
		secrets := []string{v.Secret, part{Volume: v}.serverKey(), part{Volume: v}.trashKey(), v.KeyFor(model.OwnAccess), v.KeyFor(model.GuestRead), v.KeyFor(model.GuestWrite)}
		check := func(path string) {
			text, _ := os.ReadFile(path) // what cannot be read gives nothing away
			for _, secret := range secrets {
				if bytes.Contains(text, []byte(secret)) {
					t.Errorf("%s shows a secret", path)
				}
			}
		}
		for _, h := range []*bt.Host{c.S1, c.C1} {
			for _, p := range h.Processes("") {
				check(fmt.Sprintf("/proc/%d/cmdline", p.PID))
				check(fmt.Sprintf("/proc/%d/environ", p.PID))
			}
			bt.Must(t, filepath.WalkDir(h.StateDir(), func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				if info, err := entry.Info(); err == nil && (info.Mode()&0o077 != 0 || !strings.HasSuffix(path, ".cfg")) {
					check(path)
				}
				return nil
			}))
		}
		check("/proc/self/mountinfo")
		for _, special := range []string{".params", ".oplog", ".ophistory"} {
			err := bt.As(bt.Owner, func() error {
				f, err := os.Open(filepath.Join(mount.Path, special))
				f.Close()
				return err
			})
			if !errors.Is(err, fs.ErrPermission) {
				t.Errorf("a user opens %s: %v", special, err)
			}
		}
	})
}
