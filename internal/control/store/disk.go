package store

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	// reserveBytes is set aside in a file, and given to etcd bit by bit when the disk is full. A standalone
	// daemon's buffers share that disk, and erasing the one that has filled it takes some commits.
	reserveBytes = 16 << 20
	// slackBytes covers the pages that etcd rewrites beside a transaction's own.
	slackBytes = 1 << 20
)

// A disk holds an embedded etcd's files. etcd does not survive a write that fails, so none is begun without room.
type disk struct {
	dir string
	// reserved is the size of the reserve file.
	reserved int64
}

func openDisk(dir string) *disk {
	d := &disk{dir: dir}
	if info, err := os.Stat(d.reservePath()); err == nil {
		d.reserved = info.Size()
	}
	return d
}

func (d *disk) reservePath() string { return filepath.Join(d.dir, "reserve") }

// free returns the bytes that this process may still write, if the file system says.
func (d *disk) free() (bytes int64, known bool) {
	var stat unix.Statfs_t
	if err := unix.Statfs(d.dir, &stat); err != nil || stat.Blocks == 0 {
		return 0, false
	}
	if os.Geteuid() == 0 {
		return int64(stat.Bfree) * stat.Bsize, true
	}
	return int64(stat.Bavail) * stat.Bsize, true
}

// ensureRoom refuses a transaction of that size if the disk could not take it.
func (d *disk) ensureRoom(size int64) error {
	needed := slackBytes + 3*size // once in the log, and up to twice in the database's pages
	free, known := d.free()
	switch {
	case !known:
	case free+d.reserved < needed:
		return FullDisk(d.dir)
	case free < needed:
		d.reserved -= needed - free
		if err := os.Truncate(d.reservePath(), d.reserved); err != nil {
			return FullDisk(d.dir)
		}
	case d.reserved < reserveBytes && free > needed+2*reserveBytes:
		d.refill()
	}
	return nil
}

// refill leaves the reserve as it is if the file system cannot set room aside.
func (d *disk) refill() {
	file, err := os.OpenFile(d.reservePath(), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	if unix.Fallocate(int(file.Fd()), 0, 0, reserveBytes) == nil {
		d.reserved = reserveBytes
	}
}

// FullDisk returns the error for a directory of the daemon's state that has no room.
func FullDisk(dir string) error {
	return &fault{"disk", fmt.Sprintf("the file system of %s is full", dir), "free 200MiB or more there, but remove none of dacd's own files"}
}
