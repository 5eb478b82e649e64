package supervise

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

const (
	logName    = "output.log"
	oldLogName = "output.log.1"
	logLimit   = 1 << 20
	tailBytes  = 2048
	tailLines  = 8
)

// LogTail returns the last lines that dir's program wrote, fit for an error message.
func LogTail(dir string) string {
	// A log that cannot be read only makes the message shorter.
	text, _ := readEnd(filepath.Join(dir, logName), tailBytes)
	older, _ := readEnd(filepath.Join(dir, oldLogName), tailBytes-int64(len(text)))
	printable := strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, string(older)+string(text))
	lines := strings.Split(strings.TrimSpace(printable), "\n")
	return strings.Join(lines[max(len(lines)-tailLines, 0):], "\n")
}

// LogEnd returns more of the log than LogTail, as it is.
func LogEnd(dir string) string {
	text, _ := readEnd(filepath.Join(dir, logName), 8<<10) // a program that never ran has none
	return string(text)
}

// Log returns all that is kept of the log, which is about two megabytes at most.
func Log(dir string) string {
	// Either file may be missing.
	older, _ := readEnd(filepath.Join(dir, oldLogName), logLimit)
	text, _ := readEnd(filepath.Join(dir, logName), 2*logLimit)
	return string(older) + string(text)
}

// AppendToLog adds the daemon's own text to a program's log.
func AppendToLog(dir, text string) error {
	log, err := os.OpenFile(filepath.Join(dir, logName), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = log.WriteString(text)
	return errors.Join(err, log.Close())
}

// rotateLog empties a long log in place, because the program holds it open.
func rotateLog(dir string) error {
	path := filepath.Join(dir, logName)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || info.Size() <= logLimit {
		return err
	}
	text, err := readEnd(path, logLimit)
	if err != nil {
		return err
	}
	// Truncating comes first, as the disk may be full.
	return errors.Join(os.Truncate(path, 0), os.WriteFile(filepath.Join(dir, oldLogName), text, 0o600))
}

func readEnd(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(f, max(size-limit, 0), limit))
}
