package moosefs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// MooseFS by itself refuses the second of two writers to a slice this small.
func TestManyWritersOnSmallSlices(t *testing.T) {
	t.Parallel()
	const writers, files = 16, 5000
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1, c.S2))
	dirs := []string{c.C1.Mount(v, model.OwnAccess, "job"), c.S2.Mount(v, model.OwnAccess, "job")}
	time.Sleep(10 * time.Second) // a younger master is more lenient
	var group errgroup.Group
	for w := range writers {
		group.Go(func() error {
			return bt.As(bt.Owner, func() error {
				dir := fmt.Sprint(dirs[w%2], "/", w)
				err := os.Mkdir(dir, 0o700)
				for i := w; err == nil && i < files; i += writers {
					err = os.WriteFile(fmt.Sprint(dir, "/", i), bt.Noise(i, 3000), 0o600)
				}
				return err
			})
		})
	}
	bt.Must(t, group.Wait())
	for i := 0; i < files; i += 7 {
		bt.Expect(t, fmt.Sprint(dirs[0], "/", i%writers, "/", i), bt.Noise(i, 3000))
	}
}

func TestFullVolume(t *testing.T) {
	t.Parallel()
	const writers = 4
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	var group errgroup.Group
	for w := range writers {
		group.Go(func() error {
			_, err := bt.Fill(bt.Owner, fmt.Sprint(dir, "/", w), v.Capacity/writers)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatalf("the capacity cannot all be written: %v", err)
	}

	for name, user := range map[string]model.User{"/owner": bt.Owner, "/root": {}} {
		if written, err := bt.Fill(user, dir+name, 2*v.Capacity); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("%s: after %s more, got %v, want ENOSPC", name, written, err)
		}
	}
	if _, free := bt.Room(t, dir); free > 0 {
		t.Errorf("df shows %s free", free)
	}

	// What fitted can be saved, even after a crash.
	c.S1.Reboot()
	c.Do(bt.Serve, v)
	_, err := mover.Copy(t.Context(), []mover.Item{{Source: c.S1.Mount(v, model.OwnAccess, "copy"), Destination: t.TempDir()}}, mover.Options{Scratch: true})
	bt.Must(t, err)

	c.Create(c.Extend(v, c.S2))
	bt.Write(t, dir+"/more", bt.Noise(1, 10*model.MiB))
}

func TestAStretchedSpareHoldsItsCapacityAndNoMore(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Given(c.Spare(c.S1), 3)
	c.Do(bt.HandOver, v)
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	if written, err := bt.Fill(bt.Owner, dir+"/fits", v.Capacity); err != nil {
		t.Fatalf("only %s of %s can be written: %v", written, v.Capacity, err)
	}
	if written, err := bt.Fill(bt.Owner, dir+"/more", v.Capacity); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("after %s more, got %v, want ENOSPC", written, err)
	}
}

func TestASpareStretchesAsFarAsItsCostSays(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Given(c.Spare(c.S1), model.Size(Cost.MaxStretch))
	c.Do(bt.HandOver, v)
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	if size, free := bt.Room(t, dir); size != v.Capacity || free < v.Capacity/100*99 {
		t.Errorf("df shows %s with %s free, for a capacity of %s", size, free, v.Capacity)
	}
	if room, err := freeRoom(c.S1.StateDir() + "/volumes/" + string(v.ID) + "/slice-0"); err != nil || room < v.Capacity {
		t.Errorf("the slice has %s free: %v", room, err)
	}
}

// By itself the master avoids a chunkserver while that has a chunk being written.
func TestChunksAreSpreadEvenlyThoughOneWriterIsSlow(t *testing.T) {
	t.Parallel()
	const files = 20
	c := bt.NewCluster(t, subject)
	c.SliceSize = 8 * model.GiB
	v := c.Create(c.Plan(c.S1, c.S2))
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	slow, err := os.Create(dir + "/slow")
	bt.Must(t, err)
	for i := range files - 1 {
		_, err := slow.Write(bt.Noise(i, 128*model.KiB))
		bt.Must(t, err)
		bt.Write(t, fmt.Sprint(dir, "/", i), bt.Noise(i, model.KiB))
	}
	bt.Must(t, slow.Close())
	for _, h := range c.Servers(v) {
		if chunks, _ := filepath.Glob(h.StateDir() + "/volumes/*/slice-*/chunks/*/chunk_*"); len(chunks) != files/2 {
			t.Errorf("%s has %d of %d chunks", h.Name, len(chunks), files)
		}
	}
}
