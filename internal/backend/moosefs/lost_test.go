package moosefs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
)

func TestLostChunksFailAndChunksThatAreAwayWait(t *testing.T) {
	t.Parallel()
	const files = 40
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1, c.S2))
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	for i := range files {
		bt.Write(t, fmt.Sprint(dir, "/", i), bt.Noise(i, 3000))
	}
	// A power cut leaves chunks missing, empty or without their data. Chunks are numbered from 1.
	chunks, _ := filepath.Glob(partOn(c.S2, v).chunkDir(1) + "/*/chunk_*")
	if len(chunks) < 9 {
		t.Fatalf("the second server has only %d chunks", len(chunks))
	}
	c.S2.Restart()
	c.S2.Signal(mfschunkserver.Name, unix.SIGKILL)
	lost := map[int]bool{}
	for i, path := range chunks[:6] {
		id, err := strconv.ParseInt(filepath.Base(path)[6:22], 16, 0)
		lost[int(id)-1] = true
		if i%3 == 0 {
			bt.Must(t, err, os.Remove(path))
		} else {
			bt.Must(t, err, os.Truncate(path, int64(i%3-1)*blocksAt))
		}
		if i%3 == 2 {
			bt.Must(t, os.Truncate(path, blocksAt+blockSize))
		}
	}
	// The other server has no room either, which is no reason to fail while this one is away.
	leaveFree(t, c.S1, v, partOn(c.S1, v).hidden(0)+chunkSize/2)
	time.Sleep(settleTime)

	there := c.S1.Mount(v, model.OwnAccess, "copy")
	results := make(chan error, files+1)
	go func() {
		_, err := bt.Fill(bt.Owner, dir+"/new", model.MiB)
		results <- err
	}()
	for i := range files {
		go func() {
			data, err := os.ReadFile(fmt.Sprint(there, "/", i))
			switch {
			case lost[i] && (errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EIO)):
				results <- nil
			case lost[i] || err != nil || string(data) != string(bt.Noise(i, 3000)):
				results <- fmt.Errorf("file %d (lost: %v) gave %d bytes and the error %w", i, lost[i], len(data), err)
			default:
				results <- nil
			}
		}()
	}
	time.Sleep(2 * time.Second)
	c.Do(bt.Serve, v)
	// A client that retried a lost chunk would take longer than this waits.
	bt.Eventually(t, "the end of all reads", func() bool { return len(results) == files+1 })
	for range files + 1 {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}
