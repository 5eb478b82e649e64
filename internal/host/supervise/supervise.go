// Package supervise keeps programs running that must outlive the daemon.
//
// A program is known by its directory, which holds its log and the identity of
// its process. One daemon at a time may use a directory.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	// checkEvery is how soon the death of an adopted process, or a long log, is noticed.
	checkEvery = time.Second
	// The pause before a restart doubles from firstPause to longestPause, and
	// starts over after a run that was longer than that.
	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
)

// A Program stays in the foreground. It runs in Dir, which is closed to users.
type Program struct {
	Dir, Path string
	Args      []string
	// NUMA, if set, is the zone to run in.
	NUMA *int
	// Env adds KEY=VALUE pairs, which unlike Args may be secret.
	Env []string
	// File, if set, becomes its descriptor FileDescriptor. It is only for Launch.
	File *os.File
}

// FileDescriptor is where a program finds its File.
const FileDescriptor = 4

// Launch starts a program that cannot be started twice, and so is not restarted. Stop ends it.
func Launch(p Program) error {
	if _, _, err := start(p); err != nil {
		return fmt.Errorf("start %s: %w", p.Path, err)
	}
	return nil
}

// Running reports whether dir's program runs.
func Running(dir string) (bool, error) {
	p, err := readRecord(dir)
	if err != nil {
		return false, err
	}
	return p.running()
}

// supervisors maps a directory to its *supervisor.
var supervisors sync.Map

// A supervisor restarts one program.
type supervisor struct {
	// mu orders the starts and stops of this one program, and guards the fields.
	mu      sync.Mutex
	program Program
	process process
	// exited is closed when the process ends. It is nil for an adopted one.
	exited <-chan struct{}
	// stopped is closed when the supervisor has left supervisors.
	stopped chan struct{}
}

// Keep starts p, unless this daemon or an earlier one already has, and restarts
// it whenever it dies, until Stop. A changed Path or Args counts from the next
// start. The context bounds only the call.
func Keep(ctx context.Context, p Program) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var err error
	p.Dir, err = filepath.Abs(p.Dir)
	if err != nil {
		return err
	}
	s, isNew := lockSupervisor(p.Dir)
	defer s.mu.Unlock()
	s.program = p
	if err := s.ensureRunning(); err != nil {
		if isNew {
			s.retire(p.Dir)
		}
		return fmt.Errorf("start %s: %w", p.Path, err)
	}
	if isNew {
		go s.watch(p.Dir)
	}
	return nil
}

// Stop kills dir's program with its process group, and waits for the program
// to end. It succeeds if there is none. The log stays.
func Stop(ctx context.Context, dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	s, _ := lockSupervisor(dir)
	defer s.mu.Unlock()
	defer s.retire(dir)
	p, err := readRecord(dir)
	if err == nil {
		err = p.kill(ctx)
	}
	if err == nil {
		err = s.process.kill(ctx) // the same one, unless the directory was deleted
	}
	if err != nil {
		return fmt.Errorf("stop the program in %s: %w", dir, err)
	}
	return os.RemoveAll(filepath.Join(dir, recordName))
}

// Restart asks a program that is being kept to end in good order, and starts it again.
func Restart(ctx context.Context, dir string) error {
	return RestartAfter(ctx, dir, func() error { return nil })
}

// RestartAfter is Restart with work to do while the program is down. It is started again even if that fails.
func RestartAfter(ctx context.Context, dir string, work func() error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	s, isNew := lockSupervisor(dir)
	defer s.mu.Unlock()
	if isNew {
		s.retire(dir)
		return fmt.Errorf("no program is kept in %s", dir)
	}
	if running, _ := s.process.running(); running { // awaitEnd reports the error
		_ = syscall.Kill(s.process.PID, syscall.SIGTERM) // it may just have ended
	}
	if err := s.process.awaitEnd(ctx, 0); err != nil {
		return fmt.Errorf("restart the program in %s: %w", dir, err)
	}
	return errors.Join(work(), s.ensureRunning())
}

func lockSupervisor(dir string) (s *supervisor, isNew bool) {
	for {
		fresh := &supervisor{stopped: make(chan struct{})}
		fresh.mu.Lock()
		found, loaded := supervisors.LoadOrStore(dir, fresh)
		if !loaded {
			return fresh, true
		}
		s = found.(*supervisor)
		if s.lock() {
			return s, false
		}
	}
}

// lock fails once the supervisor is retired.
func (s *supervisor) lock() bool {
	s.mu.Lock()
	select {
	case <-s.stopped:
		s.mu.Unlock()
		return false
	default:
		return true
	}
}

func (s *supervisor) retire(dir string) {
	supervisors.Delete(dir)
	close(s.stopped)
}

func (s *supervisor) ensureRunning() error {
	if running, err := s.process.running(); running || err != nil {
		return err
	}
	s.exited = nil
	recorded, err := readRecord(s.program.Dir)
	if err != nil {
		return err
	}
	running, err := recorded.running()
	if running || err != nil {
		s.process = recorded
		return err
	}
	s.process, s.exited, err = start(s.program)
	return err
}

func (s *supervisor) watch(dir string) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		since := time.Now()
		if !s.awaitDeath(dir) {
			return
		}
		if time.Since(since) > longestPause {
			pause = firstPause
		}
		slog.Warn("a program died and will be restarted", "dir", dir, "pause", pause, "log", LogTail(dir))
		select {
		case <-s.stopped:
		case <-time.After(pause):
		}
		if !s.lock() {
			return
		}
		err := s.ensureRunning()
		s.mu.Unlock()
		if err != nil {
			slog.Error("cannot restart a program", "dir", dir, "error", err)
		}
	}
}

// awaitDeath returns false if the supervisor is retired first.
func (s *supervisor) awaitDeath(dir string) bool {
	for s.lock() {
		running, err := s.process.running()
		exited := s.exited
		rotateErr := rotateLog(dir) // under the lock, so that no file appears in dir after Stop
		s.mu.Unlock()
		if rotateErr != nil {
			slog.Warn("cannot shorten a program's log", "dir", dir, "error", rotateErr)
		}
		if err != nil {
			exited = nil // ask again later, rather than risk a second copy
		} else if !running {
			return true
		}
		select {
		case <-s.stopped:
		case <-exited:
		case <-time.After(checkEvery):
		}
	}
	return false
}
