package dacctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model/directive"
)

const byteOrderMark = "\xef\xbb\xbf"

// A script is a job script as it was read.
type script struct {
	path string
	text []byte
	// rereadable is false for a pipe.
	rereadable bool
}

// readScript gives up when ctx ends, since a terminal or a pipe can block for ever.
func readScript(ctx context.Context, path string) (*script, error) {
	s := &script{path: path}
	done := make(chan error, 1)
	go func() {
		info, err := os.Stat(path)
		if err == nil {
			s.rereadable = info.Mode().IsRegular()
			s.text, err = files.ReadPast(path, directive.MaxScriptBytes)
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, errInterrupted
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("read the script: %w", err)
		}
	}
	if bytes.HasPrefix(s.text, []byte("\x7fELF")) {
		return nil, fmt.Errorf("%s is a program, not a job script; write a script that has #DW lines and calls it", path)
	}
	return s, nil
}

// interpreter reads the #! line as the kernel does: a program and at most one argument.
func (s *script) interpreter() ([]string, error) {
	first, _, _ := bytes.Cut(bytes.TrimPrefix(s.text, []byte(byteOrderMark)), []byte("\n"))
	line, found := strings.CutPrefix(string(first), "#!")
	line = strings.TrimSpace(line)
	if !found || line == "" {
		return []string{"/bin/sh"}, nil
	}
	argv := []string{line}
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		argv = []string{line[:i], strings.TrimSpace(line[i:])}
	}
	path, err := exec.LookPath(argv[0])
	if err != nil {
		return nil, fmt.Errorf("%s: line 1: the interpreter %q cannot be run; correct the #! line, or install it", s.path, argv[0])
	}
	argv[0] = path
	return argv, nil
}

// runnable returns a file that an interpreter can read. That is the script
// itself, unless it came from a pipe or has marks that shells choke on.
func (s *script) runnable() (path string, remove func(), err error) {
	text := bytes.TrimPrefix(s.text, []byte(byteOrderMark))
	if first, _, _ := bytes.Cut(text, []byte("\n")); bytes.HasSuffix(first, []byte("\r")) {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	if s.rereadable && len(text) == len(s.text) {
		path, err = filepath.Abs(s.path) // a leading - would pass for an option
		return path, func() {}, err
	}
	file, err := os.CreateTemp("", "dac-script-")
	if err != nil {
		return "", nil, fmt.Errorf("copy the script: %w", err)
	}
	remove = func() { os.Remove(file.Name()) }
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		remove()
		return "", nil, fmt.Errorf("copy the script: %w", err)
	}
	return file.Name(), remove, nil
}
