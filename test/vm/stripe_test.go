//go:build vm

package vm_test

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	. "dataaccelerator/internal/backend/backendtest" //nolint:revive // as in the story
	"dataaccelerator/internal/transfer/stripe"
)

// lustreLayouts creates files as a copy to central Lustre does, and asks lfs what they got. The file system has three OSTs.
func (s story) lustreLayouts(dir string) {
	dir = filepath.Join(dir, "layouts")
	s.C1.Script(fmt.Sprintf(`mkdir %s; cd %[1]s; mkdir narrow sized
		lfs setstripe -c 1 narrow; lfs setstripe -S 2M sized
		lfs setstripe -c 2 -S 128K plain; lfs setstripe -E 1M -c 1 -S 1M -E -1 -c 2 -S 1M progressive; echo old | tee plain >progressive`, dir))
	var described unix.Statfs_t
	Must(s.t, unix.Statfs(dir, &described))
	for _, c := range []struct{ name, replaces, ask, want string }{
		{"a", "plain", "lfs getstripe -c a; lfs getstripe -S a", "2 131072"},
		{"b", "progressive", "lfs getstripe --component-count b; lfs getstripe -I2 -c b", "2 2"},
		{"narrow/c", "nothing", "lfs getstripe -c narrow/c", "1"},
		{"sized/d", "nothing", "lfs getstripe -c sized/d; lfs getstripe -S sized/d", "3 2097152"},
	} {
		path := filepath.Join(dir, c.name)
		f := stripe.File{Directory: filepath.Dir(path), Replaces: filepath.Join(dir, c.replaces), Size: stripe.LargeBytes}
		fd, warning, err := stripe.On(&described).Create(unix.AT_FDCWD, path, unix.O_WRONLY, 0o600, f)
		Must(s.t, err, warning)
		_, err = unix.Pwrite(fd, []byte("new"), f.Size-3)
		Must(s.t, err, unix.Close(fd))
		s.expect(s.C1, "cd "+dir+"; "+c.ask+"; tail -c 3 "+c.name, c.want+" new")
	}
	s.C1.Script("rm -r " + dir)
}
