package store

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/service/dataset/catalog"
)

// Where nothing can be mounted, each file's contents are an object: a read-only file that is named by its key.
// A job's tree consists of hard links to those.

const objectsDir = "objects"

func objectPath(dir string, key catalog.Key) string {
	return filepath.Join(dir, objectsDir, hex.EncodeToString(key[:]))
}

// isIntact notices a job that has written to an object in spite of its mode.
func isIntact(dir string, e *catalog.Entry) bool {
	info, err := os.Lstat(objectPath(dir, e.Key))
	return err == nil && info.Size() == e.Size && info.Mode() == e.ReadOnlyMode() && sameTime(info, e)
}

// sameTime allows for a file system that keeps whole seconds.
func sameTime(info os.FileInfo, e *catalog.Entry) bool {
	kept := info.ModTime()
	return kept.Unix() == e.Seconds && (kept.Nanosecond() == 0 || kept.Nanosecond() == int(e.Nanoseconds))
}

func (d Directory) checkObjects(r *catalog.Reader) error {
	return r.Each(func(_ int, e *catalog.Entry) error {
		if e.IsFile() && !isIntact(d.path(""), e) {
			return fmt.Errorf("%w: %q has been changed", errDamaged, e.Name)
		}
		return nil
	})
}

// keysOf leaves out what it cannot read of a damaged catalog.
func (d Directory) keysOf(versions []Version) (map[catalog.Key]bool, error) {
	keys := map[catalog.Key]bool{}
	for _, v := range versions {
		err := ReadCatalog(d.path(""), v, func(r *catalog.Reader) error {
			return r.Each(func(_ int, e *catalog.Entry) error {
				keys[e.Key] = true
				return nil
			})
		})
		if err != nil && !isDamage(err) {
			return nil, err
		}
	}
	return keys, nil
}

// sweepObjects returns the bytes that stay.
func (d Directory) sweepObjects(kept []Version) (bytes int64, _ error) {
	dir := d.path(objectsDir)
	if err := mkdir(dir); err != nil {
		return 0, err
	}
	keys, err := d.keysOf(kept)
	if err != nil {
		return 0, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		key, _ := hex.DecodeString(entry.Name()) // what is no key is a draft
		if len(key) != len(catalog.Key{}) || !keys[catalog.Key(key)] {
			err = errors.Join(err, files.Remove(filepath.Join(dir, entry.Name())))
		} else if info, err := entry.Info(); err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return bytes, err
}

// unpack makes the objects that a new version lacks, from its packs.
func (d Directory) unpack(r *catalog.Reader, v Version) error {
	packs, closePacks, err := OpenPacks(d.path(""), v)
	if err != nil {
		return err
	}
	defer closePacks()
	return r.Each(func(_ int, e *catalog.Entry) error {
		if !e.IsFile() || isIntact(d.path(""), e) {
			return nil
		}
		return d.writeObject(e, packs)
	})
}

func (d Directory) writeObject(e *catalog.Entry, packs []io.ReaderAt) error {
	draft, err := os.CreateTemp(d.path(objectsDir), "draft")
	if err != nil {
		return err
	}
	for _, x := range e.Extents {
		if int(x.Pack) >= len(packs) {
			err = fmt.Errorf("%w: %q was changed while the set was being refreshed; try again", errDamaged, e.Name)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(draft, x.Offset()), io.NewSectionReader(packs[x.Pack], int64(x.At)*catalog.BlockSize, x.Length()))
		}
	}
	err = errors.Join(err, draft.Truncate(e.Size), draft.Chmod(e.ReadOnlyMode()), draft.Close(), setTime(draft.Name(), e))
	if err != nil {
		return err
	}
	return os.Rename(draft.Name(), objectPath(d.path(""), e.Key))
}
