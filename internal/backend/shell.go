package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
)

// lockName is the one file that stays in a Host's Dir.
const lockName = "lock"

// lockLimit is a last resort. The caller's context normally ends first.
const lockLimit = time.Hour

// A Shell runs a host's commands.
type Shell struct {
	host Host
	lock *os.File
}

// Shell returns a shell that holds no lock.
func (h Host) Shell() Shell { return Shell{host: h} }

// Holding runs work under the lock of a name. Its commands inherit the lock,
// so a restarted daemon waits for those that the last one left running.
func (h Host) Holding(ctx context.Context, name string, work func(Shell) error) error {
	file, err := os.OpenFile(filepath.Join(h.Dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := fnv.New64a()
	hash.Write([]byte(name))
	place := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
	err = wait.Retry(ctx, lockLimit, func() error {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &place)
		if errors.Is(err, unix.EAGAIN) {
			return fmt.Errorf("an earlier command for %s is still running", name)
		}
		return wait.Final(err)
	})
	if err != nil {
		return err
	}
	return work(Shell{h, file})
}

// Ask runs a command, and returns what it prints.
func (s Shell) Ask(ctx context.Context, c Command) (string, error) {
	c.lock = s.lock
	if s.host.Execute != nil {
		return s.host.Execute(ctx, c)
	}
	return Execute(ctx, c)
}

// Do runs commands in turn, until one fails.
func (s Shell) Do(ctx context.Context, commands ...Command) error {
	for _, c := range commands {
		if _, err := s.Ask(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// Poll is wait.Poll, with pauses that suit a try that runs a command.
func (s Shell) Poll(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	return wait.Poll(ctx, limit, cmp.Or(s.host.Pause, 200*time.Millisecond), try)
}
