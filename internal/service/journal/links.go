package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"dataaccelerator/internal/base/files"
)

// A link leads either to a name inside the source, or to a target outside any buffer.
type link struct{ inside, target string }

// mirrorLinks makes the links that are new, or lead somewhere new.
func (f *Follower) mirrorLinks(found map[string]link) (errs []error) {
	made := make(map[string]link, len(found))
	for name, l := range found {
		if l.inside != "" {
			to := f.copyOf(l.inside)
			if j := f.files[l.inside]; j != nil && j.copy != "" {
				to = j.copy
			}
			l.target, _ = filepath.Rel(filepath.Dir(f.copyOf(name)), to) // both are absolute
		}
		if f.links[name] != l {
			err := f.makeLink(name, l.target)
			if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM) {
				f.warn(f.copyOf(name), "the link was refused: "+err.Error())
			} else if err != nil {
				errs = append(errs, fmt.Errorf("journal %s: %w", name, err))
				continue
			}
		}
		made[name] = l
	}
	f.links = made
	return errs
}

// makeLink replaces only a link of the same user. Anything else keeps the name.
func (f *Follower) makeLink(name, target string) error {
	if err := f.makeDirectory(filepath.Dir(name)); err != nil {
		return err
	}
	path := f.copyOf(name)
	if there, err := os.Lstat(path); err == nil {
		if f.alreadyLeads(path, target) {
			return nil
		}
		if owned, err := f.owns(there); err != nil {
			return err
		} else if !owned || there.Mode().Type() != fs.ModeSymlink {
			path = f.conflictPath(name)
		}
	}
	temporary := filepath.Join(filepath.Dir(path), temporaryPrefix+rand.Text())
	if err := os.Symlink(target, temporary); err != nil {
		return err
	}
	rename := files.RenameNew
	if there, err := os.Lstat(path); err == nil && there.Mode().Type() == fs.ModeSymlink {
		rename = os.Rename
	}
	if err := rename(temporary, path); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	f.reportPlace(name, path)
	return files.FlushDirIfAble(filepath.Dir(path))
}

// alreadyLeads reports whether path is a link to target, or is the very file that target names.
func (f *Follower) alreadyLeads(path, target string) bool {
	if text, err := os.Readlink(path); err == nil && text == target {
		return true
	}
	if !filepath.IsAbs(target) {
		target = filepath.Dir(path) + "/" + target
	}
	now, nowErr := os.Stat(path)
	wanted, wantedErr := os.Stat(target)
	return nowErr == nil && wantedErr == nil && os.SameFile(now, wanted)
}
