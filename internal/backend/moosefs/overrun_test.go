package moosefs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
)

// overrun makes small files, leaves the first slice only its last megabytes, and then
// has all the files grow where they lie. It returns a check that each reads back.
func overrun(t *testing.T, c *bt.Cluster, v protocol.Volume, before func()) (check func()) {
	const writers, start = 4, 100_001
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	data := bt.Noise(1, 60*model.MiB)
	for w := range writers {
		bt.Write(t, fmt.Sprint(dir, "/", w), data[:start])
	}
	before()
	leaveFree(t, c.S1, v, floor+4*model.MiB)
	var group errgroup.Group
	var flushed [writers]int
	for w := range writers {
		group.Go(func() error {
			err := bt.As(bt.Owner, func() error {
				f, err := os.OpenFile(fmt.Sprint(dir, "/", w), os.O_WRONLY, 0)
				for at := start; err == nil && at < len(data); {
					flushed[w] = at
					end := min(at+20_000_003, len(data))
					_, err = f.WriteAt(data[at:end], int64(at))
					if err == nil {
						at, err = end, f.Sync()
					}
				}
				return errors.Join(err, f.Close())
			})
			if !errors.Is(err, unix.ENOSPC) {
				return fmt.Errorf("writer %d got %w, want ENOSPC", w, err)
			}
			return nil
		})
	}
	bt.Must(t, group.Wait())
	return func() {
		there := c.S2.Mount(v, model.OwnAccess, "copy")
		for w := range writers {
			path := fmt.Sprint(there, "/", w)
			info, err := os.Stat(path)
			bt.Must(t, err)
			bt.Expect(t, path, data[:max(int(info.Size()), flushed[w])])
		}
	}
}

func TestChunksGrowOnAFullSliceWhileAnotherHasRoom(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	overrun(t, c, v, func() { c.Create(c.Extend(v, c.S2)) })()
	// The refusal passes, and new files go to the other slice.
	bt.Eventually(t, "a write", func() bool {
		_, err := bt.Fill(bt.Owner, filepath.Join(c.C1.Dir, "job", model.StripedDir, "new"), model.MiB)
		return err == nil
	})
}

func TestASliceIsOverrunWhileTheDaemonIsDown(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	// The new daemon knows of no volume until it is told to serve.
	check := overrun(t, c, v, c.S1.Restart)
	if log := supervise.Log(filepath.Join(partOn(c.S1, v).dir, chunkserverPrefix+"0")); len(failedWrites(log)) == 0 {
		t.Fatalf("no write found the slice full:\n%s", strings.TrimSpace(log))
	}
	c.Do(bt.Serve, v)
	check()
}
