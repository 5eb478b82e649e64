package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// hostNamespaces are those that each host has to itself.
const hostNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID

// ErrCannotRun marks a command that the host could not start.
var ErrCannotRun = errors.New("cannot run the command")

// Exec runs a command on a host with this process's standard files and signals.
// It returns the exit status, or 128 and the number of the signal that ended it.
func (l *Lab) Exec(hostName, userName string, args []string) (int, error) {
	h, err := l.host(hostName)
	if err != nil {
		return 0, err
	}
	u, err := findUser(userName)
	if err != nil {
		return 0, err
	}
	cmd := u.command(args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	for _, name := range []string{"TERM", "LANG"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2)
	defer signal.Stop(signals)
	if err := l.startIn(h, hostNamespaces, cmd); errors.Is(err, errNotRunning) {
		return 0, fmt.Errorf("%w; boot it with daclab start %s", err, h.name)
	} else if err != nil {
		return 0, err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			// A terminal sends these two to the command as well.
			fromTerminal := (s == unix.SIGINT || s == unix.SIGQUIT) && term.IsTerminal(0)
			if !fromTerminal {
				_ = cmd.Process.Signal(s) // it may just have ended
			}
		case err := <-done:
			if cmd.ProcessState == nil {
				return 0, err
			}
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return cmd.ProcessState.ExitCode(), nil
		}
	}
}

// startIn starts cmd in some of a host's namespaces, and looks for the program there.
func (l *Lab) startIn(h host, namespaces int, cmd *exec.Cmd) error {
	p, err := l.findProcess(h.name)
	if err != nil {
		return err
	}
	defer p.close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so no other goroutine gets the changed thread
		// Threads share their root, and one that does cannot change its mount namespace.
		if err := errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(p.fd, namespaces)); err != nil {
			done <- fmt.Errorf("enter %s: %w", h.name, err)
			return
		}
		var err error
		cmd.Path, err = findProgram(cmd.Args[0], hostPath)
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			err = fmt.Errorf("%w on %s: %w", ErrCannotRun, h.name, err)
		}
		done <- err
	}()
	return <-done
}

// run returns what a command of root's prints on a host.
func (l *Lab) run(ctx context.Context, h host, args ...string) (string, error) {
	return l.runIn(ctx, h, hostNamespaces, args)
}

func (l *Lab) runIn(ctx context.Context, h host, namespaces int, args []string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := root.command(args)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = "/", &stdout, &stderr, time.Second
	if err := l.startIn(h, namespaces, cmd); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	if err := cmd.Wait(); err != nil {
		return "", fmt.Errorf("%s on %s: %w: %s", strings.Join(args, " "), h.name, err, strings.TrimSpace(stdout.String()+stderr.String()))
	}
	return strings.TrimSpace(stdout.String()), nil
}
