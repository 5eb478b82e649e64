package moosefs

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/model"
)

const (
	// bookkeeping covers what XFS uses of an empty slice, and the daemons' own files.
	bookkeeping = 64 * model.MiB
	// spare is the room that each slice shows beyond its size, and that the master
	// holds back. It exceeds a chunk, so a volume that is not full can take one somewhere.
	spare = 96 * model.MiB
)

// margin is the rest of a slice. It has room for the chunks that are still being written when the slice becomes full.
func margin(s protocol.Slice) model.Size {
	headers := s.Size / 1000
	return max(s.Length-xfs.LogSize-bookkeeping-spare-headers-s.Size, 0)
}

// hidden is the free room that a slice's chunkserver does not report.
func (p part) hidden(index int) model.Size {
	if index == 0 {
		return margin(p.Slices[0]) - p.ballast()
	}
	return margin(p.Slices[index])
}

func freeRoom(path string) (model.Size, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return model.Size(stat.Bavail) * model.Size(stat.Bsize), err
}

func (p part) fileSystem(index int) xfs.FileSystem {
	return xfs.FileSystem{
		Host: p.host, Partition: p.Slices[index].Slice, UUID: backend.NewUUID("moosefs slice 1", p.ID, index),
		Dir: p.sliceDir(index), Finished: index < p.Made,
	}
}

// isFormatted reports whether all of a chunkserver's slices hold this volume's file system.
func (p part) isFormatted(ctx context.Context, c chunkserver) bool {
	return !slices.ContainsFunc(c.indexes, func(i int) bool { return !p.fileSystem(i).Exists(ctx) })
}
