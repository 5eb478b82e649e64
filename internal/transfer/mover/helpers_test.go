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

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// testHosts are a leader and helpers in one process, whose messages can be lost.
type testHosts struct {
	inboxes map[string]chan model.PeerMessage
	// lose is asked about each message. The leader's name is empty.
	lose func(from, to string, m message) bool
	// locate, if set, changes the paths that helpers see.
	locate func(string) string
}

func (hosts *testHosts) peers(name string) *Peers {
	return &Peers{
		Inbox: hosts.inboxes[name], Helpers: len(hosts.inboxes) - 1, Lease: time.Second,
		Export: func(path string) string { return path },
		Import: func(path string) (string, error) {
			if hosts.locate != nil {
				path = hosts.locate(path)
			}
			return path, nil
		},
		Send: func(l model.PeerMessage) {
			m, _ := decodeMessage(l)
			for to, inbox := range hosts.inboxes {
				addressed := (name == "") != (to == "") && (l.Peer == to || l.Peer == "")
				if addressed && (hosts.lose == nil || !hosts.lose(name, to, m)) {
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
func (hosts *testHosts) start(t *testing.T, helpers ...string) Options {
	hosts.inboxes = map[string]chan model.PeerMessage{"": make(chan model.PeerMessage, 1000)}
	for _, name := range helpers {
		hosts.inboxes[name] = make(chan model.PeerMessage, 1000)
	}
	var joined sync.Map
	var count atomic.Int64
	lose := hosts.lose
	hosts.lose = func(from, to string, m message) bool {
		if _, known := joined.LoadOrStore(to, true); m.Session != "" && to != "" && !known {
			count.Add(1)
		} else if !known {
			joined.Delete(to)
		}
		return lose != nil && lose(from, to, m)
	}
	var running sync.WaitGroup
	for _, name := range helpers {
		running.Go(func() { Help(t.Context(), hosts.peers(name)) })
	}
	t.Cleanup(running.Wait)
	return Options{Peers: hosts.peers(""), Rate: func() int64 {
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

func TestHelpersCopyTreesAndLargeFiles(t *testing.T) {
	need.Patience(t)
	for _, name := range []string{"durable", "scratch", "verified"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, destination := ends(t)
			bulky(t, source)
			for range 2 { // into nothing, then over the first copy
				o := new(testHosts).start(t, "s2", "s3")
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

func TestAHelperThatDropsOutCostsOnlyItsParts(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	source, destination := ends(t)
	bulky(t, source)
	var results, lost atomic.Int64
	hosts := testHosts{lose: func(from, to string, m message) bool {
		count := int64(len(m.Results))
		hasLaterResults := from == "s2" && results.Add(count) > count && count > 0
		isCutOff := lost.Load() > 0 && (from == "s2" || to == "s2")
		if hasLaterResults || isCutOff {
			lost.Add(1)
			return true
		}
		return false
	}}
	o := hosts.start(t, "s2", "s3")
	o.StallLimit = time.Minute
	transfer := mustCopy(t, source, destination, o)
	wantSameTree(t, source, destination)
	wantNoTemporaries(t, destination)
	if lost.Load() == 0 || transfer.Helpers["s2"] == 0 || transfer.Bytes != transfer.FoundBytes {
		t.Errorf("%d messages were lost, and the transfer is %+v", lost.Load(), transfer)
	}
}

func TestLostMessagesLoseNoFile(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	source, destination := ends(t)
	bulky(t, source)
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	hosts := testHosts{lose: func(string, string, message) bool {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(12) == 0
	}}
	mustCopy(t, source, destination, hosts.start(t, "s2", "s3", "s4"))
	wantSameTree(t, source, destination)
	wantNoTemporaries(t, destination)
}

func TestAHelperWithOtherStorageIsNotBelieved(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	source, destination := ends(t)
	for i := range 150 {
		put(t, fmt.Sprint(source, "/", i), noise(200_000+i))
	}
	put(t, source+"/large", noise(splitBytes+1))
	stray := t.TempDir()
	hosts := testHosts{locate: func(path string) string { return strings.Replace(path, destination, stray, 1) }}
	mustCopy(t, source, destination, hosts.start(t, "s2"))
	wantSameTree(t, source, destination)
	if strays, _ := os.ReadDir(stray); len(strays) == 0 {
		t.Error("the helper was given no file")
	}
}

func TestAHelperWhoseMountHangsIsLeftBehind(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	source, destination := ends(t)
	bulky(t, source)
	thaw := make(chan struct{})
	var hung atomic.Bool
	hosts := testHosts{locate: func(path string) string { hung.Store(true); <-thaw; return path }}
	o := hosts.start(t, "s2")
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
	need.Patience(t)
	source, destination := ends(t)
	bulky(t, source)
	journal := t.TempDir() + "/journal"
	ctx, stop := context.WithCancel(t.Context())
	t.Run("stopped", func(t *testing.T) {
		hosts := testHosts{lose: func(_, _ string, m message) bool {
			if len(m.Results) > 0 {
				stop()
			}
			return false
		}}
		o := hosts.start(t, "s2")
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

func TestSmallFilesShareTheirMessages(t *testing.T) {
	need.Patience(t)
	source, destination := ends(t)
	smallFiles(t, source, 2*helpFiles)
	var messages, parts atomic.Int64
	hosts := testHosts{lose: func(_, _ string, m message) bool {
		if count := len(m.Parts) + len(m.Results); count > 0 {
			messages.Add(1)
			parts.Add(int64(count))
		}
		return false
	}}
	mustCopy(t, source, destination, hosts.start(t, "s2"))
	wantSameTree(t, source, destination)
	if parts.Load() == 0 || parts.Load() < 2*messages.Load() {
		t.Errorf("%d parts and results took %d messages", parts.Load(), messages.Load())
	}
}
