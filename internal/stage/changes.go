package stage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/buffer"
)

var errChanged = errors.New("changed since stage-in")

// unchanged reports whether the job certainly wrote nothing in its buffer.
func (t *task) unchanged(ctx context.Context, top string) bool {
	if nodes, err := usedPrivateDirectories(top); err != nil || len(nodes) > 0 {
		return false
	}
	return t.walk(ctx, unix.AT_FDCWD, filepath.Join(top, buffer.StripedDir), func(_ int, _ string, st *unix.Stat_t, err error) error {
		if err == nil && !time.Unix(st.Ctim.Unix()).Before(t.Mark) {
			return errChanged
		}
		return err
	}) == nil
}

// usedPrivateDirectories names the nodes whose directories are not known to be empty.
func usedPrivateDirectories(top string) ([]string, error) {
	private := filepath.Join(top, buffer.PrivateDir)
	entries, err := os.ReadDir(private)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var nodes []string
	for _, e := range entries {
		if !e.IsDir() || !isEmpty(filepath.Join(private, e.Name())) {
			nodes = append(nodes, e.Name())
		}
	}
	return nodes, err
}

func isEmpty(directory string) bool {
	f, err := os.Open(directory)
	if err != nil {
		return false
	}
	defer f.Close()
	_, err = f.Readdirnames(1)
	return errors.Is(err, io.EOF)
}
