package stage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"dataaccelerator/internal/model"

	"golang.org/x/sys/unix"
)

// centralRefusesAll reports whether a destination's file system is read-only or full. A stage-out that
// fails for another reason may not have tried to write. It is an outage all the same, since no rescue could succeed.
func (t *task) centralRefusesAll(stages []model.Stage) bool {
	destinations := t.Services.Destinations()
	for _, s := range stages {
		destinations = append(destinations, s.Central)
	}
	return slices.ContainsFunc(destinations, func(path string) bool {
		var st unix.Statfs_t
		err := unix.Statfs(path, &st)
		for errors.Is(err, fs.ErrNotExist) && path != "/" {
			path = filepath.Dir(path)
			err = unix.Statfs(path, &st)
		}
		readOnly := st.Flags&unix.ST_RDONLY != 0
		full := st.Blocks > 0 && st.Bavail == 0
		return err == nil && (readOnly || full)
	})
}
