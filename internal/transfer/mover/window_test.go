package mover

import (
	"testing"
	"time"
)

// settle runs a window against storage that serves so many files at once without slowing down.
func (w *window) settle(latency time.Duration, parallel int) {
	for range 20_000 {
		for w.admits(1000) {
			w.enter(1000)
		}
		w.learn(1000, latency*time.Duration(max(w.files, parallel))/time.Duration(parallel))
		w.leave(1000)
	}
}

func TestTheWindowFollowsTheStorage(t *testing.T) {
	w := newWindow()
	w.settle(20*time.Millisecond, 1000)
	if w.fileLimit != mostFiles {
		t.Errorf("distant storage with room to spare gets %d files at once", w.fileLimit)
	}
	w.settle(20*time.Millisecond, 10)
	if w.fileLimit > 20 {
		t.Errorf("storage that others have crowded still gets %d files at once", w.fileLimit)
	}
	w.settle(20*time.Millisecond, 100)
	if w.fileLimit < 100 || w.fileLimit > 200 {
		t.Errorf("storage that serves 100 at once gets %d", w.fileLimit)
	}
}

func TestTheWindowHoldsAboutASecondOfData(t *testing.T) {
	const size = 2 << 20
	for _, rate := range []int64{12 << 20, 60 << 20} {
		w := newWindow()
		for range 500 {
			for w.admits(size) {
				w.enter(size)
			}
			w.learn(size, time.Duration(w.bytes*int64(time.Second)/rate))
			w.leave(size)
		}
		if w.byteLimit < rate*9/10 || w.byteLimit > rate*11/10 {
			t.Errorf("at %d bytes a second it holds %d", rate, w.byteLimit)
		}
	}
}

func TestTheThrottleKeepsToALimitThatChanges(t *testing.T) {
	var th throttle
	now := time.Unix(1_800_000_000, 0)
	for _, rate := range []int64{1 << 20, 100 << 20, 3 << 20} {
		th.set(rate)
		var moved int64
		for end := now.Add(20 * time.Second); now.Before(end); {
			pause := th.take(bufferBytes, now)
			now = now.Add(pause)
			if pause == 0 {
				moved += bufferBytes
			}
		}
		if moved < 20*rate*97/100 || moved > 20*rate*103/100 {
			t.Errorf("%d bytes moved in 20 s at %d a second", moved, rate)
		}
	}
}
