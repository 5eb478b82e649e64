package cache

import (
	"encoding/json"
	"errors"
	"maps"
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
	"dataaccelerator/internal/mover"
)

const exclusive = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL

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

// A restartable server is called directly, and loses its memory at each load.
type restartable struct {
	*testing.T
	*Server
}

func newRestartable(t *testing.T) *restartable {
	s := &restartable{t, &Server{Settings: Settings{
		Cache: buffer.Cache{Dir: t.TempDir(), Capacity: buffer.MiB}, Slots: t.TempDir(), Job: "1",
		Options: func() mover.Options { return mover.Options{} },
	}}}
	s.restart()
	return s
}

func (s *restartable) restart() {
	var err error
	s.Server, err = Load(s.Settings)
	backendtest.Must(s.T, err)
}

func (s *restartable) ask(r Request) error { return s.do(s.Context(), r, &Reply{}) }

// write leaves a new file open and unsaved, and returns its inode.
func (s *restartable) write(path, text string, h Handle) uint64 {
	var reply Reply
	backendtest.Must(s.T, s.do(s.Context(), Request{Op: Open, Path: path, New: h, Flags: exclusive, Mode: 0o644}, &reply))
	backendtest.Must(s.T, os.WriteFile(s.slotPath(reply.Text), []byte(text), 0o600))
	return reply.Stat.Ino
}

// wantSaved ends the job, and compares the directory.
func (s *restartable) wantSaved(want map[string]string) {
	failures, conflicts := s.Finish(s.Context())
	entries, err := os.ReadDir(s.Dir)
	backendtest.Must(s.T, err)
	got := map[string]string{}
	for _, e := range entries {
		text, err := os.ReadFile(s.central(e.Name()))
		backendtest.Must(s.T, err)
		got[e.Name()] = string(text)
	}
	if !maps.Equal(got, want) || len(failures)+len(conflicts) > 0 {
		s.Errorf("saved %v, want %v; failures %v, conflicts %v", got, want, failures, conflicts)
	}
}

func TestAFileDeletedJustBeforeACrashStaysDeleted(t *testing.T) {
	s := newRestartable(t)
	a, b, c := s.write("a", "A", 1), s.write("b", "B", 2), s.write("c", "C", 3)
	backendtest.Must(t, os.Remove(s.central("a")), s.commit(s.learnNames(Request{Path: "b", To: "c"})...), os.Rename(s.central("b"), s.central("c")))
	s.restart()
	backendtest.Must(t, s.ask(Request{Op: Unlink, Path: "a", Lost: a, Repeat: true}),
		s.ask(Request{Op: Rename, Path: "b", To: "c", Moved: b, Lost: c, Repeat: true}))
	s.wantSaved(map[string]string{"c": "B"})
}

func TestARepeatedDeletionSparesANewerFile(t *testing.T) {
	s := newRestartable(t)
	old := s.write("a", "old", 1)
	s.write("next", "new", 2)
	backendtest.Must(t, s.ask(Request{Op: Unlink, Path: "a"}), s.ask(Request{Op: Rename, Path: "next", To: "a"}),
		s.ask(Request{Op: Unlink, Path: "a", Lost: old, Repeat: true}))
	s.wantSaved(map[string]string{"a": "new"})
}

func TestARepeatedCreationLeavesAnotherNodesFileAlone(t *testing.T) {
	s := newRestartable(t)
	s.write("open", "", 1)
	s.write("written", "result", 2)
	backendtest.Must(t, s.ask(Request{Op: Close, Closed: []Handle{2}}))
	for _, path := range []string{"open", "written"} {
		if err := s.ask(Request{Op: Open, Path: path, New: 3, Flags: exclusive | unix.O_TRUNC, Repeat: true}); !errors.Is(err, unix.EEXIST) {
			t.Errorf("%s: got %v, want EEXIST", path, err)
		}
	}
	s.wantSaved(map[string]string{"open": "", "written": "result"})
}
