package mover

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/model"
)

// A team is a leader and helpers in one process, with a post that can lose letters.
type team struct {
	inboxes map[string]chan model.PeerMessage
	// lose is asked about each letter. The leader's name is empty.
	lose func(from, to string, m message) bool
	// locate, if set, changes the paths that helpers see.
	locate func(string) string
}

func (tm *team) post(name string) *Post {
	return &Post{
		Inbox: tm.inboxes[name], Helpers: len(tm.inboxes) - 1, Lease: time.Second,
		Export: func(path string) string { return path },
		Import: func(path string) (string, error) {
			if tm.locate != nil {
				path = tm.locate(path)
			}
			return path, nil
		},
		Send: func(l model.PeerMessage) {
			m, _ := readLetter(l)
			for to, inbox := range tm.inboxes {
				if addressed := (name == "") != (to == "") && (l.Peer == to || l.Peer == ""); addressed && (tm.lose == nil || !tm.lose(name, to, m)) {
					select {
					case inbox <- model.PeerMessage{Peer: name, Body: l.Body}:
					default:
					}
				}
			}
		},
	}
}

// start returns options for a copy that is held back until every helper has spoken.
func (tm *team) start(t *testing.T, helpers ...string) Options {
	tm.inboxes = map[string]chan model.PeerMessage{"": make(chan model.PeerMessage, 1000)}
	for _, name := range helpers {
		tm.inboxes[name] = make(chan model.PeerMessage, 1000)
	}
	var joined sync.Map
	var count atomic.Int64
	lose := tm.lose
	tm.lose = func(from, to string, m message) bool {
		if _, known := joined.LoadOrStore(to, true); m.Shift != "" && to != "" && !known {
			count.Add(1)
		} else if !known {
			joined.Delete(to)
		}
		return lose != nil && lose(from, to, m)
	}
	var running sync.WaitGroup
	for _, name := range helpers {
		running.Go(func() { Help(t.Context(), tm.post(name)) })
	}
	t.Cleanup(running.Wait)
	return Options{Post: tm.post(""), Rate: func() int64 {
		if count.Load() < int64(len(helpers)) {
			return 1 << 20
		}
		return 0
	}}
}

// bulky adds enough for every host: a file with a hole that ends in mid-range, and many with two names.
func bulky(t *testing.T, dir string) {
	varied(t, dir)
	large, err := os.Create(dir + "/large")
	must(t, err)
	for _, at := range []int64{0, rangeBytes - 12345, 2*rangeBytes + 1} {
		_, err := large.WriteAt([]byte(noise(6<<20+int(at%1000))), at)
		must(t, err)
	}
	must(t, large.Truncate(3*rangeBytes+7))
	must(t, large.Close())
	for i := range 200 {
		put(t, fmt.Sprintf("%s/bulk/%d/%d", dir, i%7, i), noise(100_000+i))
		must(t, os.Link(fmt.Sprintf("%s/bulk/%d/%d", dir, i%7, i), fmt.Sprintf("%s/bulk/link%d", dir, i)))
	}
}

func TestHelpersShareTreesAndLargeFiles(t *testing.T) {
	for _, name := range []string{"durable", "scratch", "verified"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, destination := ends(t)
			bulky(t, source)
			for range 2 { // into nothing, then over the first copy
				o := new(team).start(t, "s2", "s3")
				o.Scratch, o.Verify = name == "scratch", name == "verified"
				transfer := mustCopy(t, source, destination, o)
				wantSameTree(t, source, destination)
				if len(transfer.Helpers) != 2 || transfer.Bytes != transfer.FoundBytes || transfer.Verified != o.Verify {
					t.Errorf("transfer is %+v", transfer)
				}
			}
		})
	}
}

func TestAHelperThatDropsOutCostsOnlyItsShare(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	bulky(t, source)
	var receipts, lost atomic.Int64
	tm := team{lose: func(from, to string, m message) bool {
		if from == "s2" && receipts.Add(int64(len(m.Receipts))) > int64(len(m.Receipts)) && len(m.Receipts) > 0 || lost.Load() > 0 && (from == "s2" || to == "s2") {
			lost.Add(1)
			return true
		}
		return false
	}}
	o := tm.start(t, "s2", "s3")
	o.StallLimit = time.Minute
	transfer := mustCopy(t, source, destination, o)
	wantSameTree(t, source, destination)
	wantNoTemporaries(t, destination)
	if lost.Load() == 0 || transfer.Helpers["s2"] == 0 || transfer.Bytes != transfer.FoundBytes {
		t.Errorf("%d letters were lost, and the transfer is %+v", lost.Load(), transfer)
	}
}

func TestLostLettersLoseNoFile(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	bulky(t, source)
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	tm := team{lose: func(string, string, message) bool {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(12) == 0
	}}
	mustCopy(t, source, destination, tm.start(t, "s2", "s3", "s4"))
	wantSameTree(t, source, destination)
	wantNoTemporaries(t, destination)
}

func TestAHelperWithOtherStorageIsNotBelieved(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	for i := range 150 {
		put(t, fmt.Sprint(source, "/", i), noise(200_000+i))
	}
	put(t, source+"/large", noise(splitBytes+1))
	stray := t.TempDir()
	tm := team{locate: func(path string) string { return strings.Replace(path, destination, stray, 1) }}
	mustCopy(t, source, destination, tm.start(t, "s2"))
	wantSameTree(t, source, destination)
	if strays, _ := os.ReadDir(stray); len(strays) == 0 {
		t.Error("the helper was given no file")
	}
}

func TestAHelperWhoseMountHangsIsLeftBehind(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	bulky(t, source)
	thaw := make(chan struct{})
	var hung atomic.Bool
	tm := team{locate: func(path string) string { hung.Store(true); <-thaw; return path }}
	o := tm.start(t, "s2")
	o.StallLimit = 6 * time.Second
	mustCopy(t, source, destination, o)
	close(thaw)
	time.Sleep(200 * time.Millisecond) // time in which it must write nothing
	wantSameTree(t, source, destination)
	if !hung.Load() {
		t.Error("the helper was given nothing")
	}
}

func TestAStoppedCopyWithHelpersResumes(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	bulky(t, source)
	journal := t.TempDir() + "/journal"
	ctx, stop := context.WithCancel(t.Context())
	t.Run("stopped", func(t *testing.T) {
		tm := team{lose: func(_, _ string, m message) bool {
			if len(m.Receipts) > 0 {
				stop()
			}
			return false
		}}
		o := tm.start(t, "s2")
		o.Journal = journal
		_, err := Copy(ctx, []Item{{Source: source, Destination: destination}}, o)
		wantError(t, err, "canceled")
	})
	mustCopy(t, source, destination, Options{Journal: journal})
	wantSameTree(t, source, destination)
}

func TestVerifyFindsWhatTheStorageChanged(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	put(t, source+"/file", noise(bufferBytes+5)+strings.Repeat("\x00", 3*holeBytes))
	var s *server
	var faulty atomic.Bool
	s = serve(t, func(operation string) syscall.Errno {
		if entries, _ := os.ReadDir(s.store); operation == "fsync" && faulty.Load() && len(entries) > 0 {
			if f, err := os.OpenFile(s.store+"/"+entries[0].Name(), os.O_WRONLY, 0); err == nil {
				_, _ = f.WriteAt([]byte("rot"), 77) // the test fails below if this does
				f.Close()
			}
		}
		return 0
	})
	faulty.Store(true)
	transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: s.mount}}, Options{Verify: true})
	wantError(t, err, "reads back differently")
	if left, _ := os.ReadDir(s.store); transfer.Verified || len(left) > 0 {
		t.Errorf("the transfer is %+v, and %v is left", transfer, left)
	}
	faulty.Store(false)
	if !mustCopy(t, source, s.mount, Options{Verify: true}).Verified {
		t.Error("a sound copy is not verified")
	}
	back := t.TempDir() // a source that cannot report its hole
	mustCopy(t, s.mount, back, Options{Verify: true})
	wantContent(t, back+"/file", noise(bufferBytes+5)+strings.Repeat("\x00", 3*holeBytes))
}
