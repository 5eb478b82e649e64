package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// outputLimit is far above what any command says of the largest volume.
const outputLimit = 16 << 20

// A Program is a command, and the package that has it.
type Program struct {
	Name, Package string
	// Dir, if set, is where its package puts it, outside PATH.
	Dir string
}

// Path finds the program.
func (p Program) Path() (string, error) {
	path, err := exec.LookPath(p.Name)
	if err != nil && p.Dir != "" {
		path, err = exec.LookPath(filepath.Join(p.Dir, p.Name))
	}
	if err != nil {
		return "", fmt.Errorf("%s is not on dacd's PATH; install the package %s", p.Name, p.Package)
	}
	return path, nil
}

// With returns a command that runs the program.
func (p Program) With(args ...string) Command { return Command{Program: p, Args: args} }

// A Command is a program with its arguments. No shell sees them.
type Command struct {
	Program
	Args []string
	// Finish means that it is never killed, because stopping it half-way would do harm.
	Finish bool
	// lock, if set, stays held until it ends, even if the daemon dies first.
	lock *os.File
}

// String spells the command as a shell would take it.
func (c Command) String() string {
	words := []string{c.Name}
	for _, arg := range c.Args {
		words = append(words, quote(arg))
	}
	return strings.Join(words, " ")
}

// An ExitError is a command's failure.
type ExitError struct {
	Program string
	Status  int
	Output  string
}

func (e *ExitError) Error() string {
	const shown = 600
	text := strings.Join(strings.Fields(e.Output), " ")
	return fmt.Sprintf("%s exits with status %d: %s", e.Program, e.Status, text[max(len(text)-shown, 0):])
}

// ExitStatus returns the status with which a command failed, or 0 for any other error.
func ExitStatus(err error) int {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Status
	}
	return 0
}

// Execute returns what the command prints. It returns when ctx ends, even if a
// dead file system keeps the command from dying.
func Execute(ctx context.Context, c Command) (string, error) {
	path, err := c.Path()
	if err := errors.Join(err, ctx.Err()); err != nil {
		return "", err
	}
	// The output goes to a file in memory. With a pipe, a command that outlives the daemon would die of SIGPIPE.
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return "", err
	}
	output := os.NewFile(uintptr(fd), "output")
	defer output.Close()
	cmd := exec.Command(path, c.Args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.Stdout = output
	cmd.Stderr = output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if !c.Finish {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	if c.lock != nil {
		cmd.ExtraFiles = []*os.File{c.lock}
	}
	started := make(chan error)
	ended := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // Pdeathsig is sent when the thread that started the child ends
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			ended <- cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return "", err
	}
	select {
	case err = <-ended:
	case <-ctx.Done():
		if !c.Finish && len(ended) == 0 {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		}
		return "", fmt.Errorf("%s has not finished: %w", c.Name, ctx.Err())
	}
	text, readErr := io.ReadAll(io.NewSectionReader(output, 0, outputLimit))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = &ExitError{c.Name, exit.ExitCode(), string(text)}
	}
	return string(text), errors.Join(err, readErr)
}
