package moosefs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/host/supervise"
)

// A chunk's file is a header, a checksum for each block, and whole blocks.
const (
	checksumsAt = 4096
	blocksAt    = 8192
	blockSize   = 64 << 10
)

// repairedMark follows the lines of a chunkserver's log that have been dealt with.
// Its text must stay, since the logs of running chunkservers hold it.
const repairedMark = "dacd: the chunks that found no room are mended\n"

var foundNoRoom = regexp.MustCompile(`write_block_to_chunk: file: (.*/chunk_[0-9A-F]{16})_[0-9A-F]{8}\.mfs ; block: ([0-9]{1,4}) - \w+ error: ENOSPC`)

// keepRepairing makes a chunk readable again after a write to it has found the slice full.
//
// The chunkserver then calls the whole chunk damaged, though all that it acknowledged is
// intact: only the failed block's checksum, and perhaps the file's length, are wrong. Its
// log names them, so this also repairs what happened while dacd was down.
func (p part) keepRepairing(ctx context.Context, c chunkserver) {
	settings, _ := p.chunkserverFiles(c)
	dir := filepath.Dir(settings)
	var seen string
	for failures := (failureLog{task: "mend the chunks of a full slice"}); ctx.Err() == nil; wait.Sleep(ctx, pollEvery) {
		end := supervise.LogEnd(dir)
		if end == seen {
			continue
		}
		var err error
		if len(failedWrites(supervise.Log(dir))) > 0 {
			slog.Warn("a slice was overrun; restarting its chunkserver to mend its chunks", "buffer", p.ID, "port", c.Port)
			_ = p.addDummy(ctx, overrunDummy) // this is repeated below
			// The chunkserver must be down, since it keeps checksums and the damage in memory.
			err = supervise.RestartAfter(ctx, dir, func() error { return repairChunks(dir) })
			_ = p.addDummy(ctx, overrunDummy) // if the master is down, nobody can write anyway
		}
		failures.note(p.ID, err)
		if err == nil {
			seen = end
		} else {
			// A drive that has failed can never be repaired, and the chunkserver's other slices must stay usable.
			wait.Sleep(ctx, settleTime<<min(failures.count-1, 7))
		}
	}
}

type failedWrite struct {
	// chunk is the file's path without the version, which may have changed since.
	chunk string
	block int64
}

func failedWrites(log string) map[failedWrite]bool {
	writes := map[failedWrite]bool{}
	for _, match := range foundNoRoom.FindAllStringSubmatch(log[max(strings.LastIndex(log, repairedMark), 0):], -1) {
		block, _ := strconv.ParseInt(match[2], 10, 64) // it is at most four digits
		writes[failedWrite{match[1], block}] = true
	}
	return writes
}

func repairChunks(dir string) error {
	var errs []error
	for write := range failedWrites(supervise.Log(dir)) {
		// The chunkserver has saved its wrong lengths there. Without it, it looks at the files.
		errs = append(errs, files.Remove(filepath.Join(write.chunk, "../../.chunkdb")))
		entries, err := os.ReadDir(filepath.Dir(write.chunk))
		errs = append(errs, err)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), filepath.Base(write.chunk)) {
				errs = append(errs, repairBlock(filepath.Join(filepath.Dir(write.chunk), entry.Name()), write.block))
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return supervise.AppendToLog(dir, repairedMark)
}

// repairBlock needs no room: it only overwrites, and pads with a hole.
func repairBlock(path string, block int64) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	data := make([]byte, blockSize)
	if _, err := file.ReadAt(data, blocksAt+block*blockSize); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := file.WriteAt(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)), checksumsAt+4*block); err != nil {
		return fmt.Errorf("correct a checksum: %w", err)
	}
	blocks := (info.Size() - blocksAt + blockSize - 1) / blockSize
	// Only this file is flushed. The kernel reports a failed write to one syncfs alone, which must be keepFlushing's.
	return errors.Join(file.Truncate(blocksAt+blocks*blockSize), file.Sync())
}
