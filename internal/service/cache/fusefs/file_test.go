package fusefs

import (
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/service/cache"
)

// A refusing server answers every call with one error.
type refusing struct{ errno unix.Errno }

func (s refusing) Do(_ cache.Request, reply *cache.Reply) error {
	reply.Errno = s.errno
	return nil
}

// The first release's server does not know Wrote. It goes on running until its host is upgraded.
func TestAFlushNeedsNoReportToAServerThatTakesNone(t *testing.T) {
	for answer, want := range map[unix.Errno]unix.Errno{unix.ENOSYS: 0, unix.EIO: unix.EIO} {
		slots := t.TempDir()
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		backendtest.Must(t, err)
		t.Cleanup(func() { listener.Close() })
		calls := rpc.NewServer()
		endpoint := fmt.Appendf(nil, `{"Version": 1, "Network": "tcp", "Address": %q}`, listener.Addr())
		slot, err := os.Create(filepath.Join(slots, "slot"))
		backendtest.Must(t, err, calls.RegisterName("Cache", refusing{answer}), os.WriteFile(filepath.Join(slots, "endpoint"), endpoint, 0o600))
		t.Cleanup(func() { slot.Close() })
		go calls.Accept(listener)

		f := &file{mount: &mount{Client: cache.Client{Slots: slots}, serving: t.Context()}, fd: int(slot.Fd()), appender: -1}
		f.lastWrite.Store(new(time.Now()))
		if got := f.sync(t.Context()); got != want {
			t.Errorf("after %v, the flush gives %v, want %v", answer, got, want)
		}
	}
}
