// Package store keeps the versions of one data set, as files in a directory of its volume.
//
// Contents lie in packs, which versions share. Each version has a catalog, an index that the kernel mounts, and a
// manifest. Only root can reach them: the process that reads the source as the user gets open packs from a Keeper.
//
// Every file's name starts with the number of the refresh that made it, and no refresh removes a later one's
// files. So one that has been given up, but still runs somewhere, can do no harm.
package store

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/erofs"
)

// A Store is what a refresh needs of a data set's files. It is safe for concurrent use.
type Store interface {
	// Sweep removes what no version that is still wanted needs. It must not run while packs are being written.
	Sweep() (Holdings, error)
	// Open opens a catalog or a pack, for reading.
	Open(name string) (*os.File, error)
	// CreatePack returns an empty file. The last part of its name is the pack's.
	CreatePack() (*os.File, error)
	// Commit makes a version from a catalog, whose packs are flushed. It fills in what only the store knows.
	Commit(v Version, catalog *os.File) (Version, error)
}

// Holdings are what a store has after a sweep.
type Holdings struct {
	// Versions are whole, and the newest is first.
	Versions []Version
	Bytes    int64
}

// A Directory is a Store in the process that uses it.
type Directory struct {
	// Top is that of the data set's volume.
	Top string
	// Attempt is the number of the refresh.
	Attempt int
	// InUse names the versions that jobs have.
	InUse []string
	// Owner is the user to whom the files of a new version belong.
	Owner uint32
	// Unpacked means that each file's contents are kept as a file, and that there is no index.
	Unpacked bool
}

// Path returns the directory of the store in a volume. That of an unpacked one is the user's.
func Path(top string, unpacked bool) string {
	if unpacked {
		return filepath.Join(top, model.StripedDir)
	}
	return filepath.Join(top, "dataset")
}

func (d Directory) path(name string) string { return filepath.Join(Path(d.Top, d.Unpacked), name) }

func (d Directory) newName() string {
	return fmt.Sprintf("%d-%s", d.Attempt, strings.ToLower(rand.Text()[:8]))
}

// Open implements Store.
func (d Directory) Open(name string) (*os.File, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return os.Open(d.path(name))
}

// CreatePack implements Store.
func (d Directory) CreatePack() (*os.File, error) { return d.create(d.newName() + packEnding) }

func (d Directory) create(name string) (*os.File, error) {
	return os.OpenFile(d.path(name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// Commit implements Store. The manifest comes last, so a version that is cut short is never seen.
func (d Directory) Commit(v Version, from *os.File) (Version, error) {
	v.Format, v.Name, v.Owner = manifestFormat, d.newName(), d.Owner
	earlier, err := d.manifests()
	if err != nil {
		return v, err
	}
	if len(earlier) > 0 {
		v.Serial = earlier[0].Serial + 1
	}
	if err := d.checkPacks(v); err != nil {
		return v, err
	}
	err = d.writeFile(v.CatalogFile(), func(saved *os.File) error {
		r, err := catalog.NewReader(io.TeeReader(from, saved))
		switch {
		case err != nil:
			return err
		case d.Unpacked:
			return d.unpack(r, v)
		}
		return d.writeIndex(r, &v)
	})
	if err != nil {
		return v, err
	}
	if d.Unpacked {
		v.Packs = nil
	}
	return v, d.writeManifest(v)
}

// checkPacks fails unless v's packs are all there, and no shorter than it says.
func (d Directory) checkPacks(v Version) error {
	for _, p := range v.Packs {
		if err := CheckName(p.Name); err != nil {
			return err
		}
		// Opening makes a network file system ask for the size, which another host may have raised.
		file, err := os.Open(d.path(p.Name))
		if err != nil {
			return err
		}
		_, err = file.ReadAt(make([]byte, 1), int64(p.Blocks)*catalog.BlockSize-1)
		file.Close()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("%w: the pack %s is cut short", errDamaged, p.Name)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (d Directory) writeIndex(r *catalog.Reader, v *Version) error {
	var sizes []uint32
	for _, p := range v.Packs {
		sizes = append(sizes, p.Blocks)
		v.Stored += int64(p.Blocks) * catalog.BlockSize
	}
	return d.writeFile(v.IndexFile(), func(index *os.File) error {
		if err := erofs.Write(index, r, sizes, v.Owner); err != nil {
			return err
		}
		size, err := index.Seek(0, io.SeekEnd)
		v.Stored += size
		return err
	})
}

func (d Directory) writeManifest(v Version) error {
	draft := v.Name + ".new"
	if err := d.writeFile(draft, func(file *os.File) error { return json.NewEncoder(file).Encode(v) }); err != nil {
		return err
	}
	if err := files.FlushDirIfAble(d.path("")); err != nil {
		return err
	}
	if err := os.Rename(d.path(draft), d.path(v.Name+manifestEnding)); err != nil {
		return err
	}
	return files.FlushDirIfAble(d.path(""))
}

// writeFile leaves a flushed file, or none.
func (d Directory) writeFile(name string, fill func(*os.File) error) error {
	file, err := d.create(name)
	if err != nil {
		return err
	}
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(file.Name()) // a sweep removes it otherwise
		return err
	}
	return nil
}

func mkdir(path string) error {
	if err := os.Mkdir(path, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
