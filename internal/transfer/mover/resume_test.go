package mover

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"
)

// wantNoPartialFiles checks every file that has its final name.
func wantNoPartialFiles(t *testing.T, source, destination string) {
	t.Helper()
	must(t, filepath.WalkDir(destination, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || strings.Contains(path, temporaryPrefix) || !entry.Type().IsRegular() {
			return err
		}
		want, err := os.ReadFile(source + strings.TrimPrefix(path, destination))
		wantContent(t, path, string(want))
		return err
	}))
}

func TestKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	for _, name := range []string{"top", "new/a", "new/b", "new/c", "new/deep/d", "new/deep/e"} {
		put(t, source+"/"+name, noise(len(name)*1000))
	}
	must(t, os.Link(source+"/new/a", source+"/link"))
	var left atomic.Int64
	kills, killed := make(chan struct{}), make(chan struct{})
	central := serve(t, func(string) syscall.Errno {
		if left.Add(-1) == 0 {
			kills <- struct{}{}
			<-killed
		}
		return 0
	})
	var resumed int64
	for step, ended := int64(1), false; !ended; step++ {
		destination, journal := fmt.Sprint(central.mount, "/", step), t.TempDir()+"/journal"
		left.Store(step)
		cmd := child(t, childOrders{Item: Item{Source: source, Destination: destination}, Journal: journal})
		must(t, cmd.Start())
		exited := make(chan error)
		go func() { exited <- cmd.Wait() }()
		select {
		case <-kills:
			must(t, cmd.Process.Kill())
			killed <- struct{}{}
			<-exited
		case err := <-exited:
			must(t, err)
			ended = true
		}
		left.Store(0)

		wantNoPartialFiles(t, source, destination)
		transfer := mustCopy(t, source, destination, Options{Journal: journal})
		wantSameTree(t, source, fmt.Sprint(central.store, "/", step))
		if !ended {
			resumed += transfer.Resumed
		}
	}
	if resumed == 0 {
		t.Error("no retry skipped anything")
	}
}

func TestFinishedFilesOfAHiddenTreeSurviveAKill(t *testing.T) {
	t.Parallel()
	_, destination := ends(t)
	hook, _, thaw := hangAt("read")
	flash := serve(t, hook)
	defer thaw()
	const finishing = 3 * flushedAlone // empty files, which need no read
	for i := range finishing {
		put(t, fmt.Sprint(flash.store, "/tree/done/", i), "")
	}
	put(t, flash.store+"/tree/stuck/file", "content")
	put(t, flash.store+"/stuck", "content")
	journal := destination + ".journal"
	cmd := child(t, childOrders{Item: Item{Source: flash.mount, Destination: destination}, Journal: journal})
	must(t, cmd.Start())
	for deadline := time.Now().Add(time.Minute); countProofs(journal) < finishing && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	must(t, cmd.Process.Kill())
	thaw()
	_ = cmd.Wait()
	if _, err := os.Lstat(destination + "/tree"); err == nil {
		t.Fatal("the tree had its final name while a file in it was partial")
	}

	// Temporary names must go even when their sources have gone.
	must(t, errors.Join(os.RemoveAll(flash.store+"/tree/stuck"), os.Remove(flash.store+"/stuck")))
	if transfer := mustCopy(t, flash.mount, destination, Options{Journal: journal}); transfer.Resumed != finishing {
		t.Errorf("the retry skipped %d files, want %d", transfer.Resumed, finishing)
	}
	if tree := describe(t, destination); len(tree) != finishing+2 {
		t.Errorf("the destination holds %v", tree)
	}
}

func countProofs(journal string) (count int) {
	data, _ := os.ReadFile(journal)
	_, records, _ := bytes.Cut(data, []byte("\n"))
	for kind := range readRecords(bytes.NewReader(records)) {
		if kind == finishedRecord {
			count++
		}
	}
	return count
}

// rewrite changes a file's bytes, and keeps its inode, size and mtime.
func rewrite(t *testing.T, path, content string) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	must(t, errors.Join(os.WriteFile(path, []byte(content), 0), os.Chtimes(path, time.Time{}, info.ModTime())))
}

func TestRetrySkipsOnlyWhatIsProven(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	for _, name := range []string{"same", "edited", "removed", "damaged"} {
		put(t, source+"/dir/"+name, "first")
	}
	journal, err := os.OpenFile(destination+".journal", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer journal.Close()
	mustCopy(t, source, destination, Options{JournalFile: journal})
	time.Sleep(kernelTick)
	rewrite(t, source+"/dir/edited", "again")
	rewrite(t, destination+"/dir/damaged", "wrong")
	must(t, os.Remove(destination+"/dir/removed"))

	for _, want := range []int64{1, 4} {
		if transfer := mustCopy(t, source, destination, Options{JournalFile: journal}); transfer.Resumed != want {
			t.Errorf("skipped %d files, want %d", transfer.Resumed, want)
		}
		wantSameTree(t, source, destination)
	}
}

func TestChangeWithinAWholeSecondIsSeen(t *testing.T) {
	t.Parallel()
	_, destination := ends(t)
	flash := serve(t, nil)
	for _, content := range []string{"one", "two", "six"} {
		put(t, flash.store+"/file", content)
		mustCopy(t, flash.mount, destination, Options{Journal: destination + ".journal"})
		wantContent(t, destination+"/file", content)
	}
}

func TestLaterRunsOutputIsSpared(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	put(t, destination+"/older", "earlier run")
	held := time.Now()
	time.Sleep(kernelTick)
	o := Options{Journal: destination + ".journal", SpareAfter: held}
	put(t, source+"/ours", "first attempt")
	mustCopy(t, source, destination, o)
	for _, name := range []string{"older", "ours", "later", "backdated", "equal"} {
		put(t, source+"/"+name, "held run")
	}
	put(t, destination+"/later", "next run")
	put(t, destination+"/backdated", "next run")
	must(t, os.Chtimes(destination+"/backdated", time.Time{}, held.Add(-time.Hour)))
	put(t, destination+"/equal", "held run")

	transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: destination}}, o)
	wantError(t, err, `a later run wrote "`+destination+`/later"`, "backdated", "dacctl rescue")
	for name, want := range map[string]string{"older": "held run", "ours": "held run", "later": "next run", "backdated": "next run"} {
		wantContent(t, destination+"/"+name, want)
	}
	if transfer.FailureCount != 2 {
		t.Errorf("failures are %v", transfer.Failures)
	}
}

func TestTornJournal(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	put(t, source+"/file", "content")
	o := Options{Journal: destination + ".journal", Scratch: true}
	mustCopy(t, source, destination, o)
	whole, err := os.ReadFile(o.Journal)
	must(t, err)
	for length := range len(whole) {
		must(t, os.WriteFile(o.Journal, whole[:length], 0o600))
		if first, second := mustCopy(t, source, destination, o), mustCopy(t, source, destination, o); first.Resumed != 0 || second.Resumed != 1 {
			t.Fatalf("cut to %d bytes, two retries skipped %d and %d files", length, first.Resumed, second.Resumed)
		}
	}
}

func TestForeignJournalIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	for content, want := range map[string]string{"dac-journal 2 anything\n": "version 2", "my notes": "not a copy's journal"} {
		put(t, destination+".journal", content)
		_, err := Copy(t.Context(), []Item{{Source: source, Destination: destination}}, Options{Journal: destination + ".journal"})
		wantError(t, err, want)
		wantContent(t, destination+".journal", content)
	}
}

func TestOneCopyAtATimeUsesAJournal(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	source, destination := ends(t)
	o := Options{Journal: destination + ".journal"}
	running, err := openJournal(o, &tally{})
	must(t, err)
	defer running.close()
	_, err = Copy(t.Context(), []Item{{Source: source, Destination: destination}}, o)
	wantError(t, err, "already running")
}

// Whatever is read must be exactly what would be written.
func FuzzJournal(f *testing.F) {
	f.Add(appendRecord(appendRecord(appendHeader(nil, "ABCDEFGHIJKL"), hiddenRecord, []byte("/a")), finishedRecord, make([]byte, proofBytes)))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bufio.NewReader(bytes.NewReader(data))
		token, length, err := readHeader(in)
		if err != nil || length == 0 {
			return
		}
		j, again := journal{directories: map[string]directoryState{}}, appendHeader(nil, token)
		for kind, payload := range readRecords(in) {
			j.addRecord(kind, payload)
			again = appendRecord(again, kind, payload)
		}
		if !bytes.HasPrefix(data, again) {
			t.Errorf("read %q from %q", again, data)
		}
	})
}
