package mover

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

func TestRecordsAreStoredWhileALaterFileHangs(t *testing.T) {
	need.Patience(t)
	const count = 40
	source, destination := ends(t)
	smallFiles(t, source, count)
	release := make(chan struct{})
	slow := serve(t, func(operation string) syscall.Errno {
		if operation == "read" {
			<-release
		}
		return 0
	})
	put(t, slow.store+"/last", "last")
	journal := filepath.Join(t.TempDir(), "journal")
	var once sync.Once
	o := Options{Journal: journal, Scratch: true, StallLimit: time.Minute, Progress: func(model.Transfer) {
		if finishedRecords(t, journal) == count {
			once.Do(func() { close(release) })
		}
	}}
	defer once.Do(func() { close(release) })
	_, err := Copy(t.Context(), []Item{{Source: source, Destination: destination + "/a"}, {Source: slow.mount, Destination: destination + "/b"}}, o)
	must(t, err)
	wantContent(t, destination+"/b/last", "last")
}

func finishedRecords(t *testing.T, journal string) (count int) {
	text, err := os.ReadFile(journal)
	must(t, err)
	_, records, _ := bytes.Cut(text, []byte("\n"))
	for kind := range readRecords(bytes.NewReader(records)) {
		if kind == finishedRecord {
			count++
		}
	}
	return count
}
