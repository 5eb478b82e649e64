package node

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/catalog"
	"dataaccelerator/internal/service/dataset/store"
)

// Probe mounts a data set of one file, where nobody sees it. Its files lie in a directory of the daemon's meanwhile.
func Probe(scratch string) error {
	top, err := os.MkdirTemp(scratch, "probe")
	if err != nil {
		return err
	}
	defer os.RemoveAll(top)
	v, err := makeSample(store.Directory{Top: top})
	if err != nil {
		return err
	}
	mount, err := openImage(store.Path(top, false), v)
	if err != nil {
		return err
	}
	return unix.Close(mount)
}

func makeSample(d store.Directory) (v store.Version, _ error) {
	if _, err := d.Sweep(); err != nil {
		return v, err
	}
	pack, err := d.CreatePack()
	if err != nil {
		return v, err
	}
	info, err := pack.Stat()
	if err := errors.Join(err, pack.Truncate(catalog.BlockSize), pack.Close()); err != nil {
		return v, err
	}
	v.Packs = []store.Pack{{Name: info.Name(), Blocks: 1, Live: 1}}
	from, to, err := os.Pipe()
	if err != nil {
		return v, err
	}
	defer from.Close()
	file := catalog.Entry{Name: "file", Mode: unix.S_IFREG, Size: 1, Extents: []catalog.Extent{{Blocks: 1}}}
	err = catalog.Write(to, catalog.Entry{Mode: unix.S_IFDIR}, [][]catalog.Entry{{file}}) // the pipe has room for all of it
	if err := errors.Join(err, to.Close()); err != nil {
		return v, err
	}
	return d.Commit(v, from)
}

// Examine finds what keeps a node from mounting data sets in its kernel.
func Examine(scratch string) []model.Finding {
	err := Probe(scratch)
	if err == nil {
		return nil
	}
	problem := fmt.Sprintf("its kernel cannot mount data sets (%v), so FUSE serves them, more slowly", err)
	if _, err := os.Stat("/dev/fuse"); err != nil {
		problem += ", once its driver is loaded"
	}
	return []model.Finding{{Check: "modules", Problem: problem, Fix: "boot Linux 5.16 or later, with the erofs and loop modules"}}
}
