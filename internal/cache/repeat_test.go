package cache

import (
	"encoding/json"
	"errors"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/buffer"
)

// A dying server loses its first answer, after it has done the work or before.
type dying struct {
	service
	works bool
	died  atomic.Bool
}

func (d *dying) Do(r Request, reply *Reply) error {
	if d.died.Swap(true) {
		return d.service.Do(r, reply)
	}
	if d.works {
		_ = d.service.Do(r, reply)
	}
	return errors.New("killed")
}

func clientOfDyingServer(t *testing.T, dir string, works bool) *Client {
	slots := t.TempDir()
	server, err := Load(Settings{Cache: buffer.Cache{Dir: dir, Capacity: buffer.MiB}, Slots: slots})
	backendtest.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	backendtest.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	calls := rpc.NewServer()
	text, err := json.Marshal(endpoint{Version: protocolVersion, Network: "tcp", Address: listener.Addr().String()})
	backendtest.Must(t, err, calls.RegisterName("Cache", &dying{service: service{t.Context(), server}, works: works}),
		os.WriteFile(filepath.Join(slots, endpointName), text, 0o600))
	go calls.Accept(listener)
	return &Client{Slots: slots}
}

func TestALostAnswerChangesNoOutcome(t *testing.T) {
	const exclusive = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
	for name, c := range map[string]struct {
		Request
		errno syscall.Errno
		// after is a script that succeeds on the right tree. It starts with the files a and b, and the directory d.
		after string
	}{
		"mkdir":            {Request{Op: Mkdir, Path: "new", Mode: 0o755}, 0, "test -d new"},
		"mkfifo":           {Request{Op: Mknod, Path: "new", Mode: unix.S_IFIFO | 0o600}, 0, "test -p new"},
		"symlink":          {Request{Op: Symlink, Path: "new", To: "a"}, 0, "test -h new"},
		"link":             {Request{Op: Link, Path: "a", To: "new"}, 0, "test a -ef new"},
		"create":           {Request{Op: Open, Path: "new", New: 1, Flags: exclusive, Mode: 0o444}, 0, "test -f new"},
		"unlink":           {Request{Op: Unlink, Path: "a"}, 0, "! test -e a"},
		"rmdir":            {Request{Op: Rmdir, Path: "d"}, 0, "! test -e d"},
		"rename":           {Request{Op: Rename, Path: "a", To: "b"}, 0, "grep A b && ! test -e a"},
		"exchange":         {Request{Op: Rename, Path: "a", To: "b", Flags: unix.RENAME_EXCHANGE}, 0, "grep A b && grep B a"},
		"mkdir on a file":  {Request{Op: Mkdir, Path: "a", Mode: 0o755}, unix.EEXIST, "grep A a"},
		"link onto a file": {Request{Op: Link, Path: "a", To: "b"}, unix.EEXIST, "grep B b"},
		"create on a file": {Request{Op: Open, Path: "a", New: 1, Flags: exclusive}, unix.EEXIST, "grep A a"},
	} {
		for moment, works := range map[string]bool{"before": false, "after": true} {
			t.Run(name+"/"+moment, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				shell := func(script string) error { return exec.Command("sh", "-ec", `cd "$0"; `+script, dir).Run() }
				var a syscall.Stat_t
				backendtest.Must(t, shell("echo A >a; echo B >b; mkdir d"), syscall.Stat(dir+"/a", &a))
				r := c.Request
				r.Moved = a.Ino
				reply := clientOfDyingServer(t, dir, works).Do(r, func() bool { return false })
				if reply.Errno != c.errno || shell(c.after) != nil {
					t.Errorf("got errno %d, want %d and a tree that passes %q", reply.Errno, c.errno, c.after)
				}
				if strings.Contains(c.after, "new") && reply.Stat.Ino == 0 {
					t.Error("the answer does not describe the new name")
				}
			})
		}
	}
}
