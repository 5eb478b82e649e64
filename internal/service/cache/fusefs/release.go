package fusefs

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/service/cache"
)

const releasePause = 100 * time.Millisecond

// release reports a writer at once, unless a mapping may outlast it. The others wait for reportReleases.
func (m *mount) release(f *file) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !f.writes || f.mapsSlot() {
		m.released = append(m.released, f)
		return
	}
	reported := make(chan struct{})
	m.closing[f] = reported
	go func() {
		f.close()
		m.ask(m.serving, cache.Request{Op: cache.Close, Closed: []cache.Handle{f.handle}}) // if this fails, the stage-out saves it
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.closing, f)
		close(reported)
	}()
}

// askAfterCloses is for a call that changes names. The server must know which files were finished before it.
func (m *mount) askAfterCloses(ctx context.Context, r cache.Request) cache.Reply {
	m.mu.Lock()
	closing := slices.Collect(maps.Values(m.closing))
	m.mu.Unlock()
	for len(closing) > 0 {
		select {
		case <-closing[0]:
			closing = closing[1:]
		case <-time.After(releasePause):
			if m.abandons(ctx) {
				return cache.Reply{Errno: unix.EINTR}
			}
		}
	}
	return m.ask(ctx, r)
}

// reportReleases tells the server of closed files. With passthrough, the kernel closes a file
// that is still mapped, such as a library, and its slot must stay pinned for as long as it is.
func (m *mount) reportReleases() {
	defer m.flushAll()
	var waiting []*file
	var pause time.Duration
	for ; m.serving.Err() == nil; wait.Sleep(m.serving, pause) {
		m.mu.Lock()
		fresh := len(m.released)
		waiting, m.released = append(waiting, m.released...), nil
		m.mu.Unlock()
		pause = releasePause
		if len(waiting) == 0 {
			continue
		}
		began := time.Now()
		mapped := map[uint64]bool{}
		if slices.ContainsFunc(waiting, func(f *file) bool { return f.passthrough }) {
			mapped = mappedInodes()
		}
		// Reading the maps of a full node takes a while, and must not take a core.
		pause = max(pause, 10*time.Since(began))
		if fresh == 0 {
			pause = max(pause, time.Second)
		}
		r := cache.Request{Op: cache.Close}
		waiting = slices.DeleteFunc(waiting, func(f *file) bool {
			if f.passthrough && f.isAmong(mapped) {
				return false
			}
			r.Closed = append(r.Closed, f.handle)
			f.close()
			return true
		})
		if len(r.Closed) > 0 {
			m.ask(m.serving, r) // if this fails, the slots stay pinned and are saved with the stage-out
		}
	}
}

// flushAll sends what is left to the buffer, where the stage-out finds it. That may be what a mapping wrote after its close.
func (m *mount) flushAll() {
	m.mu.Lock()
	writers := slices.Collect(maps.Keys(m.writers))
	m.mu.Unlock()
	for _, f := range writers {
		f.close()
	}
}

// isAmong reports whether the file is mapped. Kernels show either its inode number or its slot's,
// so both count. A false match only delays the release.
func (f *file) isAmong(mapped map[uint64]bool) bool {
	var slot unix.Stat_t
	return mapped[f.opened.Ino] || unix.Fstat(f.fd, &slot) == nil && mapped[slot.Ino]
}

// mappedInodes lists the files that the user's processes have mapped.
func mappedInodes() map[uint64]bool {
	const inodeField = 4
	inodes := map[uint64]bool{}
	processes, _ := filepath.Glob("/proc/[0-9]*") // the pattern is sound
	for _, process := range processes {
		var owner unix.Stat_t
		if unix.Stat(process, &owner) != nil || owner.Uid != uint32(os.Geteuid()) {
			continue
		}
		text, _ := os.ReadFile(fmt.Sprint(process, "/maps")) // one that has ended has none
		for line := range bytes.Lines(text) {
			if fields := bytes.Fields(line); len(fields) > inodeField+1 {
				inode, _ := strconv.ParseUint(string(fields[inodeField]), 10, 64) // the kernel wrote it
				inodes[inode] = true
			}
		}
	}
	return inodes
}
