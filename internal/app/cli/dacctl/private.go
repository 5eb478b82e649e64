package dacctl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

const (
	// privateCapacity admits any script that a cluster would. The disk is the real limit.
	privateCapacity = model.PiB
	privateIdleExit = 10 * time.Second
	// startLimit covers a start on a busy machine; handOverLimit covers the
	// time for which a daemon that is stopping still holds the directory.
	startLimit    = 2 * time.Minute
	handOverLimit = 10 * time.Second
	startPoll     = 20 * time.Millisecond
	maxLogSize    = model.MiB
)

// A privateDaemon is a standalone dacd that serves one user, and runs only
// while it has work.
type privateDaemon struct {
	dir    string
	client *api.Client
	// pid is that of the last dacd that this process started.
	pid atomic.Int64
}

func findPrivateDaemon() (*privateDaemon, error) {
	state, err := stateHome()
	if err != nil {
		return nil, errors.New("there is nowhere to keep buffers; set XDG_STATE_HOME or HOME to an absolute path")
	}
	dir := filepath.Join(state, "dac")
	return &privateDaemon{dir: dir, client: api.NewClient(filepath.Join(dir, api.SocketName), 0)}, nil
}

func (p *privateDaemon) logPath() string { return filepath.Join(p.dir, "dacd.log") }

// start returns once a daemon answers, whoever started it.
func (p *privateDaemon) start(ctx context.Context) error {
	program, err := findDacd()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit,
		fmt.Errorf("dacd did not start within %s; see %s", startLimit, p.logPath()))
	defer cancel()
	lock, err := p.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()

	var exited <-chan struct{}
	for began := time.Now(); ; {
		if _, err := api.GetView.Call(ctx, p.client, api.Empty{}); !errors.Is(err, api.ErrUnreachable) {
			return err
		}
		if exited == nil {
			exited, err = p.spawn(program)
			if err != nil {
				return fmt.Errorf("start dacd: %w", err)
			}
		}
		pause := startPoll
		select {
		case <-exited:
			if time.Since(began) > handOverLimit {
				return fmt.Errorf("dacd does not start: %s (see %s)", lastLine(p.logPath()), p.logPath())
			}
			exited = nil
			pause = time.Second / 2
		default:
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// awaitTurn lets one client at a time start the daemon. Closing the file ends the turn.
func (p *privateDaemon) awaitTurn(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; set XDG_STATE_HOME to a directory that you can write", err)
	}
	lock, err := os.OpenFile(filepath.Join(p.dir, "start.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = sleep(ctx, startPoll)
		}
		if err != nil {
			lock.Close()
			return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
		}
	}
}

// spawn starts dacd out of reach of this terminal's signals, and of this process's pipes.
func (p *privateDaemon) spawn(program string) (exited <-chan struct{}, err error) {
	if info, err := os.Stat(p.logPath()); err == nil && info.Size() > int64(maxLogSize) {
		if err := os.Rename(p.logPath(), p.logPath()+".old"); err != nil {
			return nil, err
		}
	}
	log, err := os.OpenFile(p.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, "--standalone", p.dir,
		"--capacity", privateCapacity.Exact(), "--idle-exit", privateIdleExit.String())
	cmd.Dir = "/"
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// Started from inside a job, it must not wait for itself to leave that job.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, model.JobVariable+"=") })
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.pid.Store(int64(cmd.Process.Pid))
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the log says why it ended
		close(done)
	}()
	return done, nil
}

// findDacd prefers the dacd that was installed with this dacctl.
func findDacd() (string, error) {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "dacd")); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath("dacd")
	if err != nil {
		return "", fmt.Errorf("dacd is neither beside dacctl nor on PATH; install it there, or set %s to a running daemon's socket", api.SocketVariable)
	}
	return path, nil
}

func lastLine(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(data))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
