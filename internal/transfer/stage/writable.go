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
// fails for another reason may write nothing, and so not find out, but no rescue could succeed either.
func (t *task) centralRefusesAll(stages []model.Stage) bool {
	destinations := t.serviceDestinations()
	for _, s := range stages {
		destinations = append(destinations, s.Central)
	}
	return slices.ContainsFunc(destinations, func(path string) bool {
		var st unix.Statfs_t
		err := unix.Statfs(path, &st)
		for ; errors.Is(err, fs.ErrNotExist) && path != "/"; err = unix.Statfs(path, &st) {
			path = filepath.Dir(path)
		}
		return err == nil && (st.Flags&unix.ST_RDONLY != 0 || st.Blocks > 0 && st.Bavail == 0)
	})
}
