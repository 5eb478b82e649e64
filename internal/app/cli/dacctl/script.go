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

	"dataaccelerator/internal/base/text"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model/directive"
)

// A scriptFile is a job script as it was read.
type scriptFile struct {
	path string
	// saved is what the file holds, and text is that in UTF-8.
	saved, text []byte
	// rereadable is false for a pipe.
	rereadable bool
}

// readScript gives up when ctx ends, since a terminal or a pipe can block for ever.
func readScript(ctx context.Context, path string) (*scriptFile, error) {
	s := &scriptFile{path: path}
	done := make(chan error, 1)
	go func() {
		info, err := os.Stat(path)
		if err == nil {
			s.rereadable = info.Mode().IsRegular()
			s.saved, err = files.ReadPast(path, directive.MaxScriptBytes)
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
	s.text = text.Decode(s.saved)
	if bytes.HasPrefix(s.text, []byte("\x7fELF")) {
		return nil, fmt.Errorf("%s is a program, not a job script; write a script that has #DW lines and calls it", path)
	}
	return s, nil
}

// interpreter reads the #! line as the kernel does: a program and at most one argument.
func (s *scriptFile) interpreter() ([]string, error) {
	first, _, _ := bytes.Cut(s.text, []byte("\n"))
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
// itself, unless it came from a pipe or has an encoding or line ends that shells cannot read.
func (s *scriptFile) runnable() (path string, remove func(), err error) {
	clean := s.text
	if first, _, _ := bytes.Cut(clean, []byte("\n")); bytes.HasSuffix(first, []byte("\r")) {
		clean = bytes.ReplaceAll(clean, []byte("\r\n"), []byte("\n"))
	}
	if s.rereadable && bytes.Equal(clean, s.saved) {
		path, err = filepath.Abs(s.path) // a leading - would pass for an option
		return path, func() {}, err
	}
	file, err := os.CreateTemp("", "dac-script-")
	if err != nil {
		return "", nil, fmt.Errorf("copy the script: %w", err)
	}
	remove = func() { os.Remove(file.Name()) }
	_, err = file.Write(clean)
	if err := errors.Join(err, file.Close()); err != nil {
		remove()
		return "", nil, fmt.Errorf("copy the script: %w", err)
	}
	return file.Name(), remove, nil
}
