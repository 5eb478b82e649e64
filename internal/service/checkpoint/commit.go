// Package checkpoint drains a job's complete checkpoints to central storage, and finds the newest there.
// All of it runs as the job's user.
package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/google/renameio/v2"
)

// CommitsDir lies among the checkpoints in the buffer. It has a file, with the time in it, for each that is committed.
const CommitsDir = ".dac-commits"

// Prepare makes the directory for a job's checkpoints.
func Prepare(source string) error { return os.MkdirAll(filepath.Join(source, CommitsDir), 0o777) }

// Commit declares an entry of such a directory complete.
func Commit(entry string) error {
	source, name := filepath.Split(filepath.Clean(entry))
	commits := filepath.Join(source, CommitsDir)
	if _, err := os.Stat(commits); err != nil || isHidden(name) {
		return fmt.Errorf("%q is no entry of the source= of a #DW checkpoint line; name a file or directory straight inside that, with no leading dot", entry)
	}
	if info, err := os.Lstat(entry); err != nil {
		return fmt.Errorf("%w; write the checkpoint, close its files, then commit it", err)
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return errors.New(strconv.Quote(entry) + " is neither a file nor a directory; commit what it stands for")
	}
	return renameio.WriteFile(filepath.Join(commits, name), fmt.Appendln(nil, time.Now().UnixNano()), 0o644, renameio.WithTempDir(commits))
}

func isHidden(name string) bool { return name == "" || name[0] == '.' }
