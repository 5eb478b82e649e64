package journal

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const accessACL, defaultACL = "system.posix_acl_access", "system.posix_acl_default"

// rights say who may use a file or a directory. The zero value means that they are not known.
type rights struct {
	mode, group uint32
	acl         string
}

func rightsOf(file *os.File) (rights, error) {
	info, err := file.Stat()
	if err != nil {
		return rights{}, err
	}
	r := rights{mode: statOf(info).Mode, group: statOf(info).Gid}
	size, err := unix.Fgetxattr(int(file.Fd()), accessACL, nil)
	if err == nil {
		acl := make([]byte, size)
		size, err = unix.Fgetxattr(int(file.Fd()), accessACL, acl)
		r.acl = string(acl[:max(size, 0)])
	}
	if errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return r, os.NewSyscallError("read the ACL", err)
}

// ordinary reports whether the group is merely the one that all of the job's files get, for which the destination's stands in.
func (r rights) ordinary() bool { return r.group == uint32(os.Getegid()) }

// permissions returns a mode that lets nobody do more than r does, on a copy that lacks r's ACL and perhaps its group.
// Its owner can always write, since the copy has yet to grow.
func (r rights) permissions(keepsGroup bool) uint32 {
	const namedUser, owningGroup, namedGroup = 2, 4, 8
	mask := r.mode >> 3 & 7
	group, other := mask, r.mode&7
	for at := 4; at+8 <= len(r.acl); at += 8 {
		tag, allowed := binary.LittleEndian.Uint16([]byte(r.acl[at:at+2])), uint32(r.acl[at+2])&mask
		if tag == namedUser || tag == owningGroup {
			group &= allowed
		}
		if tag == namedUser || tag == namedGroup {
			other &= allowed
		}
	}
	if !keepsGroup && !r.ordinary() {
		group, other = group&other, group&other
	}
	if r.mode&unix.S_IFMT == unix.S_IFDIR {
		return 0o700 | group<<3 | other
	}
	return r.mode&0o700 | 0o600 | group<<3 | other
}

// modeIn returns the mode to create a copy with. Under a default ACL a direct write ignores
// the umask, so a group that can read gets back the right to write which that took away.
func (f *Follower) modeIn(dir string, r rights, keepsGroup bool) (mode uint32, underACL bool) {
	mode = r.permissions(keepsGroup)
	if _, err := unix.Getxattr(dir, defaultACL, nil); err != nil {
		return mode, false
	}
	if mode&0o040 != 0 && r.acl == "" && r.mode&0o200 != 0 && (keepsGroup || r.ordinary()) {
		mode |= uint32(f.Umask) & 0o020
	}
	return mode, true
}

// giveRights makes a copy as private as its source. Only one that is ours may also become more open.
// A refusal is a warning.
func (f *Follower) giveRights(r rights, central *os.File, ours bool) error {
	has, err := rightsOf(central)
	if err != nil {
		return err
	}
	fd, dir := int(central.Fd()), filepath.Dir(central.Name())
	if around, err := os.Stat(dir); ours && err == nil && around.Mode()&fs.ModeSetgid == 0 && has.group != r.group && !r.ordinary() {
		if unix.Fchown(fd, -1, int(r.group)) == nil {
			has.group = r.group
		}
	}
	keepsGroup := has.group == r.group
	if r.acl != "" && (keepsGroup || r.ordinary()) {
		acl := []byte(r.acl)
		acl[6] |= byte(r.permissions(true) >> 6) // the first entry is the owner's
		if string(acl) == has.acl || ours && unix.Fsetxattr(fd, accessACL, acl, 0) == nil {
			return nil
		}
	}
	mode, underACL := f.modeIn(dir, r, keepsGroup)
	if !ours || underACL || has.acl != "" {
		mode &= has.mode
	}
	if mode != has.mode&0o777 {
		if err := unix.Fchmod(fd, mode|has.mode&(unix.S_ISGID|unix.S_ISVTX)); err != nil {
			f.warn(central.Name(), "its mode was refused: "+err.Error())
		}
	}
	return nil
}

// followRights comes before any new byte. It leaves alone a mode that somebody gives the copy, until the source's changes.
func (f *Follower) followRights(j *file, source, central *os.File) error {
	r, err := rightsOf(source)
	if err != nil || r == j.rights {
		return err
	}
	ours := j.left == nil || j.rights != rights{}
	j.rights = r
	return f.giveRights(r, central, ours)
}

// create makes a copy that is at no time more open than its source, since a reader could keep it open.
func (f *Follower) create(j *file, source *os.File) (*os.File, error) {
	r, err := rightsOf(source)
	if err != nil {
		return nil, err
	}
	if err := f.makeDirectory(filepath.Dir(j.name)); err != nil {
		return nil, err
	}
	mode, _ := f.modeIn(filepath.Dir(j.copy), r, groupIn(filepath.Dir(j.copy)) == r.group)
	central, err := os.OpenFile(j.copy, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(mode))
	if err != nil {
		return nil, err
	}
	if err := flush(filepath.Dir(j.copy)); err != nil {
		central.Close()
		return nil, err
	}
	return central, nil
}

// groupIn returns the group that a new file gets in a directory.
func groupIn(dir string) uint32 {
	if info, err := os.Stat(dir); err == nil && info.Mode()&fs.ModeSetgid != 0 {
		return statOf(info).Gid
	}
	return uint32(os.Getegid())
}

// makeDirectory gives a new directory its source's rights. One that exists keeps its own.
func (f *Follower) makeDirectory(name string) error {
	path := f.copyOf(name)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if name == "." {
		if err := os.MkdirAll(path, 0o777); err != nil {
			return err
		}
		return flush(filepath.Dir(path))
	}
	if err := f.makeDirectory(filepath.Dir(name)); err != nil {
		return err
	}
	r, err := f.directoryRights(name)
	if err != nil {
		return err
	}
	mode, _ := f.modeIn(filepath.Dir(path), r, groupIn(filepath.Dir(path)) == r.group)
	if err := os.Mkdir(path, fs.FileMode(mode)); errors.Is(err, fs.ErrExist) {
		if info, statErr := os.Stat(path); statErr != nil || !info.IsDir() {
			return &fs.PathError{Op: "make the directory", Path: path, Err: syscall.ENOTDIR}
		}
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(f.giveDirectoryRights(name, r), flush(filepath.Dir(path)))
}

// directoryRights takes a directory that the job has removed to have been private.
func (f *Follower) directoryRights(name string) (rights, error) {
	source, err := os.OpenFile(f.directories[name].path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return rights{mode: unix.S_IFDIR | 0o700}, nil
	} else if err != nil {
		return rights{}, err
	}
	defer source.Close()
	return rightsOf(source)
}

func (f *Follower) giveDirectoryRights(name string, r rights) error {
	central, err := os.OpenFile(f.copyOf(name), os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer central.Close()
	f.mu.Lock()
	if f.made == nil {
		f.made = map[string]rights{}
	}
	f.made[name] = r
	f.mu.Unlock()
	return f.giveRights(r, central, true)
}

// followDirectoryRights passes a chmod on to the directories that this Follower has made.
func (f *Follower) followDirectoryRights() (errs []error) {
	for name, had := range f.made {
		if _, exists := f.directories[name]; !exists {
			continue
		}
		r, err := f.directoryRights(name)
		if err == nil && r != had {
			err = f.giveDirectoryRights(name, r)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errs
}
