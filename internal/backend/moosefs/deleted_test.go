package moosefs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
)

func partOn(h *bt.Host, v protocol.Volume) part {
	return part{Volume: v, dir: filepath.Join(h.StateDir(), "volumes", string(v.ID))}
}

// leaveFree takes the rest of the first slice as files would, without the cost of writing them.
func leaveFree(t *testing.T, h *bt.Host, v protocol.Volume, left model.Size) {
	t.Helper()
	dir := partOn(h, v).sliceDir(0)
	free, err := freeRoom(dir)
	bt.Must(t, err)
	file, err := os.CreateTemp(dir, "occupied")
	bt.Must(t, err)
	bt.Must(t, allocate(file, 0, free-left), file.Close())
}

// nearlyFull returns a volume that is full after 20 MiB, and takes no new chunk after 52 MiB.
func nearlyFull(t *testing.T) (*bt.Cluster, protocol.Volume) {
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	p := partOn(c.S1, v)
	bt.Eventually(t, "the master's own room", func() bool {
		var log unix.Stat_t
		return unix.Stat(p.metadataDir()+"/changelog.0.mfs", &log) == nil && model.Size(log.Blocks)*512 >= logAhead
	})
	leaveFree(t, c.S1, v, p.hidden(0)+spare+20*model.MiB)
	return c, v
}

// pace keeps writers from finishing in the margin, before the master has heard that the volume is full.
const pace = 700 * time.Millisecond

func mustFill(t *testing.T, path string, size model.Size) {
	t.Helper()
	if written, err := bt.Fill(bt.Owner, path, size); err != nil {
		t.Fatalf("%s failed after %s: %v", filepath.Base(path), written, err)
	}
}

// keepDeleted deletes one file that stays open and one that stays mapped, and returns a check of their bytes.
func keepDeleted(t *testing.T, dir, deleteIn string) (check func()) {
	want := bt.Noise(1, 3*model.MiB)
	bt.Write(t, dir+"/open", want)
	bt.Write(t, dir+"/mapped", want)
	open, err := os.Open(dir + "/open")
	bt.Must(t, err)
	file, err := os.Open(dir + "/mapped")
	bt.Must(t, err)
	memory, err := unix.Mmap(int(file.Fd()), 0, len(want), unix.PROT_READ, unix.MAP_SHARED)
	// The bytes must come from the servers later.
	for _, f := range []*os.File{open, file} {
		bt.Must(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	}
	bt.Must(t, err, file.Close(), os.Remove(deleteIn+"/open"), os.Remove(deleteIn+"/mapped"))
	return func() {
		t.Helper()
		got := make([]byte, len(want))
		if _, err := open.ReadAt(got, 0); err != nil || !bytes.Equal(got, want) {
			t.Errorf("the open file lost its bytes: %v", err)
		}
		// The kernel reads the mapping, so that a lost page is an error and no signal.
		saved := t.TempDir() + "/mapped"
		bt.Must(t, os.WriteFile(saved, memory, 0o600), open.Close(), unix.Munmap(memory))
		bt.Expect(t, saved, want)
	}
}

func TestDeletedFilesGiveTheirRoomBack(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	check := keepDeleted(t, dir, dir)
	for i := range 12 {
		path := fmt.Sprint(dir, "/removed", i)
		mustFill(t, path, 100*model.MiB)
		bt.Must(t, os.Remove(path))
	}
	if size, free := bt.Room(t, dir); size != v.Capacity || free < size-model.MiB {
		t.Errorf("df shows %s free of %s", free, size)
	}
	check()
}

func TestReplacedAndSmallFilesGiveTheirRoomBack(t *testing.T) {
	t.Parallel()
	c, v := nearlyFull(t)
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	// A dacd that has restarted must take up the client again.
	c.C1.Restart()
	c.C1.Mount(v, model.OwnAccess, "job")
	for range 10 {
		mustFill(t, dir+"/new", 8*model.MiB)
		time.Sleep(pace)
		bt.Must(t, os.Rename(dir+"/new", dir+"/current"))
	}
	bt.Must(t, os.Remove(dir+"/current"))
	for i := range 700 {
		path := fmt.Sprint(dir, "/", i)
		bt.Write(t, path, make([]byte, 100*model.KiB))
		time.Sleep(pace / 80)
		bt.Must(t, os.Remove(path))
	}
}

func TestTruncatedFilesGiveTheirRoomBack(t *testing.T) {
	t.Parallel()
	c, v := nearlyFull(t)
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	check := keepDeleted(t, c.S2.Mount(v, model.OwnAccess, "job"), dir)
	for range 8 {
		mustFill(t, dir+"/rewritten", 10*model.MiB)
		time.Sleep(pace)
	}
	check()
}

func TestDeletedFilesThatAreOpenFillAVolume(t *testing.T) {
	t.Parallel()
	c, v := nearlyFull(t)
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	check := keepDeleted(t, c.S2.Mount(v, model.OwnAccess, "job"), dir)
	if written, err := bt.Fill(bt.Owner, dir+"/more", v.Capacity); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("after %s, got %v, want ENOSPC", written, err)
	}
	check()

	c.S2.Unmount("job")
	bt.Must(t, os.Remove(dir+"/more"))
	bt.Eventually(t, "room in df", func() bool { _, free := bt.Room(t, dir); return free > 0 })
	mustFill(t, dir+"/again", 10*model.MiB)
}
