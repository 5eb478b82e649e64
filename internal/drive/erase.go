package drive

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel cannot be interrupted within a step.
const (
	discardStep = 32 << 30
	zeroStep    = 256 << 20
	// innerMarks are written at random within each discard, beside one at each end.
	innerMarks = 2
)

// An eraser makes a device read as zeros.
type eraser struct {
	device *os.File
	// discard is nil where zeros must be written.
	discard func(offset, length int64) error
	// permit is asked before each step.
	permit func() error
}

func (m *Manager) eraser(device *os.File, permit func() error) eraser {
	e := eraser{device: device, permit: permit}
	if !m.settings.Zero {
		e.discard = func(offset, length int64) error { return onRange(device, unix.BLKDISCARD, offset, length) }
	}
	return e
}

func (e eraser) erase(ctx context.Context, size int64) error {
	for offset := int64(0); offset < size; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := e.permit(); err != nil {
			return err
		}
		// A disk's last sectors may not fill a block, and then cannot be marked.
		if length := min(discardStep, size-offset) / blockSize * blockSize; e.discard != nil && length > 0 {
			err := e.provenDiscard(offset, length)
			if err == nil {
				offset += length
				continue
			}
			slog.Warn("erasing with zeros, because a discard does not erase", "device", e.device.Name(), "reason", err)
			e.discard = nil
		}
		length := min(zeroStep, size-offset)
		if err := onRange(e.device, unix.BLKZEROOUT, offset, length); err != nil {
			return fmt.Errorf("zero %s: %w", e.device.Name(), err)
		}
		offset += length
	}
	return e.device.Sync()
}

// provenDiscard fails unless marks, written first, are gone afterwards. A drive
// may ignore a discard, and sampling a mostly empty slice would not show that.
func (e eraser) provenDiscard(offset, length int64) error {
	marks := []int64{offset, offset + length - blockSize}
	for range innerMarks {
		marks = append(marks, offset+rand.Int64N(length/blockSize)*blockSize)
	}
	block := newBlock()
	copy(block, bytes.Repeat([]byte("erasing\n"), blockSize/8))
	for _, at := range marks {
		if _, err := e.device.WriteAt(block, at); err != nil {
			return err
		}
	}
	if err := e.discard(offset, length); err != nil {
		return err
	}
	for _, at := range marks {
		if _, err := e.device.ReadAt(block, at); err != nil {
			return err
		}
		if bytes.Count(block, []byte{0}) != blockSize {
			return fmt.Errorf("the block at byte %d does not read as zeros", at)
		}
	}
	return nil
}

func onRange(device *os.File, request uintptr, offset, length int64) error {
	span := [2]uint64{uint64(offset), uint64(length)}
	return ioctl(device, request, unsafe.Pointer(&span))
}
