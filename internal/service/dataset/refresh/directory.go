package refresh

import (
	"crypto/rand"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/service/dataset/store"
)

// readAttempts is how often a file that changes is read.
const readAttempts = 3

func (r *refresh) fromDirectory(top string, s *unix.Statx_t, versions []store.Version) (store.Version, error) {
	w := r.newWalk(top)
	t, err := w.run(s)
	if err != nil {
		return store.Version{}, err
	}
	if v, found := r.current(versions, t.digest()); found {
		return v, nil
	}
	missing, err := w.reuse(t, versions)
	if err != nil {
		return store.Version{}, err
	}
	spans := w.spansOf(missing)
	moving := r.chooseMoves(t, bytesOf(spans))
	if err := r.reserveFor(t, bytesOf(spans), moving, len(w.sparse)); err != nil {
		return store.Version{}, err
	}
	if err := errors.Join(r.move(t), w.fetchAll(t, missing, spans)); err != nil {
		return store.Version{}, err
	}
	for e := range w.untrusted {
		// Another change could leave its times as they are, so the next refresh must read it again.
		_, _ = rand.Read(e.Key[:]) // it never fails
	}
	t.tidy()
	return r.commit(t, t.digest())
}

// reuse gives the files that have not changed their extents in the newest version, and returns the others.
func (w *walk) reuse(t *tree, versions []store.Version) (missing []file, _ error) {
	base, err := w.loadBase(versions)
	if err != nil {
		return nil, err
	}
	var checks errgroup.Group
	checks.SetLimit(filesAtOnce)
	for f := range t.firstNames() {
		var found bool
		f.Extents, found = base.find(f.Key)
		switch {
		case !found:
			missing = append(missing, f)
		case base.reader != w.Reader && w.ctx.Err() == nil:
			checks.Go(func() error {
				w.checkReadable(f)
				return nil
			})
		}
	}
	return missing, errors.Join(checks.Wait(), w.failure())
}

// checkReadable keeps from this user what another has fetched, and this one could not.
func (w *walk) checkReadable(f file) {
	w.meter.Step()
	fd, err := open(f.path(), 0)
	if err != nil {
		w.meter.Fail(f.path(), err)
		return
	}
	defer unix.Close(fd)
	// Otherwise a file that the user can read could stand in for the one that was listed.
	if s, err := statAt(fd, ""); err != nil || keyOf(f.path(), &s) != f.Key {
		w.meter.Fail(f.path(), errors.Join(err, errChanged))
	}
}

// fetchAll reads files, and reads again those that have changed since they were listed.
func (w *walk) fetchAll(t *tree, files []file, spans []span) error {
	for attempt := 1; len(files) > 0; attempt++ {
		wait.Sleep(w.ctx, time.Until(w.settled))
		changed, err := w.fetch(files, spans, attempt == 1)
		if err != nil {
			return err
		}
		if attempt == readAttempts {
			for _, f := range changed {
				w.meter.Fail(f.path(), errChanged)
			}
			break
		}
		files = w.examineAgain(t, changed)
		spans = w.spansOf(files)
	}
	return w.failure()
}

// examineAgain also takes the other names of each file, which may no longer be the same file.
func (w *walk) examineAgain(t *tree, changed []file) (again []file) {
	shared := map[uint32]bool{}
	for _, f := range changed {
		w.meter.Forget(f.Size)
		if f.Shared > 0 {
			shared[f.Shared] = true
		} else {
			again = append(again, f)
		}
	}
	if len(shared) > 0 {
		for f := range t.files() {
			if shared[f.Shared] {
				again = append(again, f)
			}
		}
	}
	files := again[:0]
	for _, f := range again {
		w.examine(f, unix.AT_FDCWD, f.path())
		if f.IsFile() {
			files = append(files, f)
		} else if f.IsDir() {
			w.leaveOut(f, errChanged)
		}
	}
	return files
}
