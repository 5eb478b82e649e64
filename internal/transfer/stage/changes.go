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

	"dataaccelerator/internal/model"
)

var errChanged = errors.New("changed since stage-in")

// unchanged reports whether the job certainly wrote nothing in its buffer.
func (t *task) unchanged(ctx context.Context, top string, mark time.Time) bool {
	if nodes, err := usedPrivateDirectories(top); err != nil || len(nodes) > 0 {
		return false
	}
	err := t.walk(ctx, unix.AT_FDCWD, filepath.Join(top, model.StripedDir), func(_ int, _ string, st *unix.Stat_t, err error) error {
		if err == nil && !time.Unix(st.Ctim.Unix()).Before(mark) {
			return errChanged
		}
		return err
	})
	return err == nil
}

// usedPrivateDirectories names the nodes whose directories are not known to be empty.
func usedPrivateDirectories(top string) ([]string, error) {
	private := filepath.Join(top, model.PrivateDir)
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

// savesFromPersistent reports whether a persistent buffer may have something that the stage-out was to save.
func (t *task) savesFromPersistent(lines []model.Stage) bool {
	for name, top := range t.Roots {
		if name == "" {
			continue
		}
		for _, l := range model.SavedFrom(name, lines, t.Services) {
			if _, err := os.Lstat(filepath.Join(top, model.StripedDir, l.Path)); !errors.Is(err, fs.ErrNotExist) {
				return true
			}
		}
	}
	return false
}
