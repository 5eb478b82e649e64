package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// etcd does not survive a write that fails, so no transaction is begun without room for it. etcd sets room aside for its
// log, and we do so for its database. Commits then go on for a while on a full disk, which matters to a standalone
// daemon: its buffers share that disk, and erasing the one that has filled it takes some commits.

const (
	// reserveBytes is how much is set aside beyond the end of the database.
	reserveBytes = 16 << 20
	// slackBytes covers the pages that etcd rewrites beside a transaction's own, or a snapshot.
	slackBytes = 1 << 20
	// snapshotCount is how many entries of its log lie between etcd's snapshots. It keeps them all, and each can have a mebibyte.
	snapshotCount = 1000
)

// A disk holds the files of an embedded etcd.
type disk struct {
	dir    string
	server *etcdserver.EtcdServer
	// allocated is how much of the database file is known to have blocks.
	allocated int64
}

// freeBytes returns what this process may still write, or model.MaxSize if the file system does not say.
func freeBytes(dir string) int64 {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil || stat.Blocks == 0 {
		return int64(model.MaxSize)
	}
	// Root may also use the blocks that are kept from users, apart from up to this many that ext4 keeps for itself.
	const keptByExt4 = 4096
	blocks := int64(stat.Bavail)
	if os.Geteuid() == 0 {
		blocks = max(blocks, int64(stat.Bfree)-keptByExt4)
	}
	return blocks * stat.Bsize
}

// ensureRoom refuses a transaction of that size if the disk could not take it.
func (d *disk) ensureRoom(ctx context.Context, size int64) error {
	// If etcd has died while it was being defragmented, it never lets go of the lock that Backend takes.
	if err := ctx.Err(); err != nil {
		return err
	}
	database := d.server.Backend()
	if d.allocated-database.Size() < reserveBytes/4*3 {
		d.allocate(database.Size() + reserveBytes)
	}
	free := freeBytes(d.dir)
	if free >= reserveBytes {
		return nil
	}
	// Its size lags behind the last transactions until they are flushed.
	flush := func() error {
		database.ForceCommit()
		return nil
	}
	if err := wait.Within(ctx, requestLimit, flush); err != nil {
		return fmt.Errorf("write: %w: %w", ErrAway, err)
	}
	reserved := max(d.allocated-database.Size(), 0)
	if free+reserved < slackBytes+2*size || free < slackBytes && d.snapshotIsNear() {
		return FullDisk(d.dir)
	}
	return nil
}

// allocate leaves the file's size as it is. A failure only means that there is no reserve.
func (d *disk) allocate(size int64) {
	file, err := os.OpenFile(datadir.ToBackendFileName(d.dir), os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer file.Close()
	if unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size) == nil {
		d.allocated = size
	}
}

// snapshotIsNear reports whether etcd will soon write a snapshot, which needs a new file.
func (d *disk) snapshotIsNear() bool {
	const margin = 50                                  // for the entries that etcd adds by itself
	entries, _ := os.ReadDir(datadir.ToSnapDir(d.dir)) // if there are none, the count is from the start
	var last uint64
	for _, entry := range entries {
		var term, index uint64
		if _, err := fmt.Sscanf(entry.Name(), "%x-%x", &term, &index); err == nil && filepath.Ext(entry.Name()) == ".snap" {
			last = max(last, index)
		}
	}
	return d.server.AppliedIndex()+margin >= last+snapshotCount
}

// defragment copies the live data to a new file. It calls the server itself, since the in-process client's Defragment panics.
func (d *disk) defragment(ctx context.Context, liveBytes int64) error {
	if freeBytes(d.dir) < liveBytes+reserveBytes {
		return fmt.Errorf("the file system of %s has no room for a copy of %s", d.dir, model.Size(liveBytes))
	}
	d.allocated = 0
	return wait.Within(ctx, reclaimLimit, d.server.Defragment)
}

// IsFullDisk reports whether a write failed for lack of room, or of disk quota.
func IsFullDisk(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// FullDisk returns the error for a directory of the daemon's state that has no room.
func FullDisk(dir string) error {
	return &fault{"disk", fmt.Sprintf("the file system of %s is full", dir), "free 200MiB or more there, but remove none of dacd's own files"}
}
