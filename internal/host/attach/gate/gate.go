// Package gate hides a mount from all users but one.
package gate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Gate is a directory that only root can change and only one user can pass.
// A mount lies behind one if all who reach it act as the same user.
type Gate struct{ Dir string }

// For returns the gate of a mount that the job reaches through a link at path.
func For(path string) Gate {
	return Gate{filepath.Join(filepath.Dir(path), "."+filepath.Base(path))}
}

// Inner returns the mount point behind the gate.
func (g Gate) Inner() string { return filepath.Join(g.Dir, "top") }

// Make makes the gate, unless it is there, and opens it to a user.
func (g Gate) Make(uid uint32) error {
	if err := os.Mkdir(g.Dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The kernel's form of the ACL user::rwx, user:UID:--x, group::---, mask::--x, other::---.
	const version, nobody = 2, ^uint32(0)
	acl, err := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, []struct {
		Tag, Permissions uint16
		ID               uint32
	}{{0x01, 7, nobody}, {0x02, 1, uid}, {0x04, 0, nobody}, {0x10, 1, nobody}, {0x20, 0, nobody}})
	if err == nil {
		err = unix.Setxattr(g.Dir, "system.posix_acl_access", acl, 0)
	}
	if err != nil {
		return fmt.Errorf("set an ACL on %s: %w; shared buffers need it on a file system with POSIX ACLs", g.Dir, err)
	}
	return nil
}

// DetachMount takes away whatever is mounted on a directory, without waiting for its users. There need be nothing.
func DetachMount(path string) error {
	if os.Geteuid() != 0 {
		return nil // such a daemon has mounted nothing, and may not even ask
	}
	err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("unmount %s: %w", path, err)
	}
	return nil
}
