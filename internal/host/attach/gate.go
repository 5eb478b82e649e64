package attach

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// makeGate makes a directory that only root can change and only one user can
// pass. A guest's mount lies behind one, since all who reach it act as the owner.
func makeGate(path string, uid uint32) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The kernel's form of the ACL user::rwx, user:UID:--x, group::---, mask::--x, other::---.
	const version, nobody = 2, ^uint32(0)
	acl, err := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, []struct {
		Tag, Permissions uint16
		ID               uint32
	}{{0x01, 7, nobody}, {0x02, 1, uid}, {0x04, 0, nobody}, {0x10, 1, nobody}, {0x20, 0, nobody}})
	if err == nil {
		err = unix.Setxattr(path, "system.posix_acl_access", acl, 0)
	}
	if err != nil {
		return fmt.Errorf("set an ACL on %s: %w; shared buffers need it on a file system with POSIX ACLs", path, err)
	}
	return nil
}
