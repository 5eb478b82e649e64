// Package refresh brings a data set up to date with its source. It runs as the user.
//
// It lists the source, and gives each file a key from its path, inode, size and times. If a version has that very
// listing, nothing more is done. Otherwise the files whose keys are new are read, by all servers, and appended
// to packs. The new version's catalog points into those and into the packs that were there.
package refresh

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/store"
	"dataaccelerator/internal/transfer/mover"
)

// Options say what to refresh, and connect the work with the controller.
type Options struct {
	// Source is a directory or an archive.
	Source string
	Store  store.Store
	// Reader stands for the user and groups of this process.
	Reader string
	// Unpacked is as in store.Directory.
	Unpacked bool
	// Verify reads the packs back.
	Verify bool
	// Room returns the size of the volume. It rises after Progress has shown a need for more.
	Room func() model.Size
	// Rate, if set, returns the present limit in bytes a second, or zero for none.
	Rate func() int64
	// Peers, if set, connects the refresh with hosts that run Help.
	Peers *mover.Peers
	// Progress, if set, is called a few times a second for as long as the work moves.
	Progress func(model.Transfer)
}

const reportInterval = 50 * time.Millisecond

// A refresh is one call of Run.
type refresh struct {
	Options
	ctx     context.Context
	started time.Time
	meter   mover.Meter
	packs   packTable
	fetcher *fetcher
	// stored is the bytes that the volume held at the start.
	stored int64
	// need is set while the work waits for room.
	need atomic.Pointer[model.RoomNeed]
	// overflows orders and counts the answers to a volume that was full sooner than expected.
	overflows overflows
	// hosts counts those that divide the rate.
	hosts atomic.Int64
}

// Run returns what it has fetched, and in Transfer.Dataset the version that is the source as it stood.
func Run(ctx context.Context, o Options) (model.Transfer, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &refresh{Options: o, ctx: ctx, started: time.Now()}
	r.fetcher = newFetcher(ctx, o.Store, &r.meter, o.Verify)
	r.hosts.Store(1)
	r.applyRate()
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		r.reportProgress()
	}()
	v, err := r.run()
	stop()
	<-reported
	transfer := r.transfer()
	if err != nil {
		return transfer, err
	}
	transfer.Verified = o.Verify && transfer.Files > 0
	transfer.Dataset = &model.DatasetVersion{Name: v.Name, Files: v.Files, Bytes: model.Size(v.Bytes), Stored: model.Size(v.Stored)}
	return transfer, nil
}

func (r *refresh) run() (v store.Version, err error) {
	defer r.fetcher.close()
	held, err := r.Store.Sweep()
	if err != nil {
		return v, fmt.Errorf("look into the data set: %w", err)
	}
	r.stored = held.Bytes
	top, err := filepath.EvalSymlinks(r.Source)
	if err != nil {
		return v, sourceError(r.Source, err)
	}
	s, err := statAt(unix.AT_FDCWD, top)
	switch {
	case err != nil:
		return v, sourceError(r.Source, err)
	case s.Mode&unix.S_IFMT == unix.S_IFDIR:
		return r.fromDirectory(top, &s, held.Versions)
	case s.Mode&unix.S_IFMT == unix.S_IFREG:
		return r.fromArchive(top, &s, held.Versions)
	}
	return v, fmt.Errorf("%q is neither a directory nor an archive", r.Source)
}

func sourceError(path string, err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%q: %w", path, err)
}

// current finds the version that this reader has of a state of the source.
func (r *refresh) current(versions []store.Version, source string) (store.Version, bool) {
	for _, v := range versions {
		if v.Source == source && v.Reader == r.Reader {
			return v, true
		}
	}
	return store.Version{}, false
}

// failure is nil unless the work has been stopped, or some file has failed.
func (r *refresh) failure() error { return errors.Join(context.Cause(r.ctx), r.meter.Err()) }

func (r *refresh) reportProgress() {
	var seen int64
	for ticks := time.Tick(reportInterval); ; {
		select {
		case <-r.ctx.Done():
			return
		case <-ticks:
		}
		r.applyRate()
		if steps := r.meter.Steps(); steps != seen && r.Progress != nil {
			seen = steps
			r.Progress(r.transfer())
		}
	}
}

func (r *refresh) transfer() model.Transfer {
	t := r.meter.Transfer()
	t.Seconds = time.Since(r.started).Seconds()
	t.Need = r.need.Load()
	return t
}

func (r *refresh) applyRate() { r.meter.SetRate(r.rateOfOneHost()) }

func (r *refresh) rateOfOneHost() int64 {
	if r.Rate == nil {
		return 0
	}
	hosts := r.hosts.Load()
	return (r.Rate() + hosts - 1) / hosts
}
