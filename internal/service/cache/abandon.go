package cache

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Abandon tidies the directory of a cache whose buffer is about to be erased unsaved. It writes nothing back.
// Half-written files get their old content again, and those that the job created and never saved are removed.
func Abandon(ctx context.Context, settings Settings) (result Result, _ error) {
	settings.abandoned = true
	s, err := Load(ctx, settings)
	if err != nil {
		return result, err
	}
	var failures []error
	for f := range s.active {
		err := f.failure
		if s.log.records[f.Slot].Saving {
			err = errors.New("an earlier release has left it half written, with no backup")
		}
		if err != nil {
			failures = append(failures, &os.PathError{Op: "restore", Path: s.central(f.name()), Err: err})
		} else if f.Created && f.Written && ctx.Err() == nil {
			s.removePlaceholder(f)
			s.reportProgress()
		}
	}
	result.Conflicts, _ = s.log.problems()
	return result, errors.Join(failures...)
}

// removePlaceholder removes the empty file that stands for one that the job created, unless somebody has used it.
func (s *Server) removePlaceholder(f *file) {
	if path, st, err := s.locate(f, ""); err == nil && st.Size == 0 && st.Nlink == 1 && f.Base.matches(&st) {
		_ = s.at(path, unix.Unlink) // one that stays is only empty
	}
}
