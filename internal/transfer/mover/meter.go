package mover

import (
	"context"
	"time"

	"dataaccelerator/internal/model"
)

// A Meter counts and limits a copy that another package makes, as a Copy's own is. It is safe for concurrent use.
type Meter struct {
	tally    tally
	throttle throttle
}

// Step is a sign of life.
func (m *Meter) Step() { m.tally.step() }

// Steps counts the signs of life so far.
func (m *Meter) Steps() int64 { return m.tally.steps.Load() }

// Found counts a file that is to be copied.
func (m *Meter) Found(size int64) { m.tally.found(size) }

// Forget takes back what Found has counted.
func (m *Meter) Forget(size int64) { m.tally.forget(size) }

// Moved counts what has arrived.
func (m *Meter) Moved(files, bytes int64) {
	m.tally.files.Add(files)
	m.tally.bytes.Add(bytes)
	m.Step()
}

// Helped notes that another host has moved some of the bytes.
func (m *Meter) Helped(host string, bytes int64) { m.tally.helped(host, bytes) }

// Fail lists a path that could not be copied.
func (m *Meter) Fail(path string, err error) { m.tally.fail(path, err) }

// Skip lists one that is not to be copied.
func (m *Meter) Skip(path, reason string) { m.tally.skip(path, reason) }

// Warn lists what went wrong without costing any bytes.
func (m *Meter) Warn(path, reason string) { m.tally.warn(path, reason) }

// Err names the first failures, or is nil.
func (m *Meter) Err() error { return m.tally.err() }

// Transfer returns the counts and lists so far.
func (m *Meter) Transfer() model.Transfer { return m.tally.snapshot() }

// SetRate limits Wait to so many bytes a second. Zero means no limit.
func (m *Meter) SetRate(rate int64) { m.throttle.set(rate) }

// Wait returns when bytes may be moved, or with an error when ctx has ended.
func (m *Meter) Wait(ctx context.Context, bytes int) error {
	for ctx.Err() == nil {
		pause := m.throttle.take(bytes, time.Now())
		if pause == 0 {
			break
		}
		m.Step() // being held back is no stall
		time.Sleep(pause)
	}
	return context.Cause(ctx)
}
