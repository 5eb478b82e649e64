package cache

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend/backendtest"
)

// askWithoutID sends a request as a mount of the first release does. Such a mount outlives an upgrade.
func (s *restartable) askWithoutID(r Request) (reply Reply) {
	s.Helper()
	backendtest.Must(s.T, s.once(r, &reply, func() error { return s.do(s.Context(), r, &reply) }))
	return reply
}

func TestCallsWithoutIDsAreNoRepeatsOfEachOther(t *testing.T) {
	s := newRestartable(t)
	s.askWithoutID(Request{Op: Mkdir, Path: "first", Mode: 0o755})
	s.restart()
	s.askWithoutID(Request{Op: Mkdir, Path: "second", Mode: 0o755, Repeat: true})
	s.wantSaved("test -d first; test -d second")
}

func TestWritesThatAMountNeverReportsAreSaved(t *testing.T) {
	s := newRestartable(t)
	s.shell("echo old >file")
	second := time.Now().Truncate(time.Second)
	write := func(handle Handle, text string) {
		slot := s.slotPath(s.askWithoutID(Request{Op: Open, Path: "file", New: handle, Flags: unix.O_WRONLY}).Text)
		// The buffer keeps only whole seconds, so the slot's time does not show the second write.
		backendtest.Must(t, os.WriteFile(slot, []byte(text), 0o600), os.Chtimes(slot, second, second))
	}
	write(1, "one")
	backendtest.Must(t, s.saveNow(t.Context(), s.handles[1].file))
	s.shell("grep one file")
	write(2, "two")
	s.askWithoutID(Request{Op: Close, Closed: []Handle{1, 2}})
	s.wantSaved("grep two file")
}
