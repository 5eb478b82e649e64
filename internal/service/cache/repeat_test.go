package cache

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

const createsNew = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL

// A restartable server is called directly, and loses its memory at each load.
type restartable struct {
	*testing.T
	*Server
	numbers atomic.Uint64
}

func newRestartable(t *testing.T) *restartable {
	s := &restartable{T: t, Server: &Server{Settings: Settings{
		Dir: t.TempDir(), Capacity: model.MiB, Slots: t.TempDir(), Job: "1",
		Options: func() mover.Options { return mover.Options{} },
	}}}
	s.restart()
	return s
}

func (s *restartable) restart() {
	var err error
	s.Server, err = Load(s.Context(), s.Settings)
	backendtest.Must(s.T, err)
}

// crashAfter restarts the server with a log that ends at the last line which holds some text.
func (s *restartable) crashAfter(text string) {
	lines, err := os.ReadFile(s.log.path)
	at := bytes.LastIndex(lines, []byte(text))
	if err != nil || at < 0 {
		s.Fatalf("the log lacks %q: %v", text, err)
	}
	backendtest.Must(s.T, os.Truncate(s.log.path, int64(at+bytes.IndexByte(lines[at:], '\n'))))
	s.restart()
}

// ask sends a request from another node, unless it has an ID.
func (s *restartable) ask(r Request) (reply Reply) {
	if r.ID == (CallID{}) {
		r.Oldest = s.numbers.Add(1)
		r.ID = CallID{99, r.Oldest}
	}
	backendtest.Must(s.T, handler{s.Context(), s.Server}.Do(r, &reply))
	return reply
}

func (s *restartable) must(requests ...Request) (reply Reply) {
	s.Helper()
	for _, r := range requests {
		reply = s.ask(r)
		if reply.Errno != 0 {
			s.Fatalf("%+v: %v", r, reply.Errno)
		}
	}
	return reply
}

// write leaves a file closed and unsaved.
func (s *restartable) write(path, text string) {
	s.Helper()
	reply := s.must(Request{Op: Open, Path: path, New: 9, Flags: unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC, Mode: 0o644})
	backendtest.Must(s.T, os.WriteFile(s.slotPath(reply.Text), []byte(text), 0o600))
	s.must(Request{Op: Wrote, Handle: 9}, Request{Op: Close, Closed: []Handle{9}})
}

func (s *restartable) shell(script string) {
	s.Helper()
	if output, err := exec.Command("sh", "-ec", `cd "$0"; `+script, s.Dir).CombinedOutput(); err != nil {
		s.Fatalf("%s: %v: %s", script, err, output)
	}
}

// wantSaved ends the job, and runs a script that succeeds on the right tree.
func (s *restartable) wantSaved(script string) {
	s.Helper()
	if result, err := s.Finish(s.Context()); err != nil || len(result.Conflicts) > 0 {
		s.Errorf("got %+v: %v", result, err)
	}
	s.shell(script)
}

func TestARepeatedCallActsOnce(t *testing.T) {
	remake := func(s *restartable) { s.write("a", "next") }
	for name, c := range map[string]struct {
		Request
		// meanwhile is what another node does before the repeat. The tree starts with the unsaved files a and b, and the directory d.
		meanwhile func(*restartable)
		after     string
	}{
		"mkdir":   {Request{Op: Mkdir, Path: "new", Mode: 0o755}, nil, "test -d new"},
		"mkfifo":  {Request{Op: Mknod, Path: "new", Mode: unix.S_IFIFO | 0o600}, nil, "test -p new"},
		"symlink": {Request{Op: Symlink, Path: "new", To: "a"}, nil, "test -h new"},
		"link":    {Request{Op: Link, Path: "a", To: "new"}, nil, "test a -ef new; grep A new"},
		"create": {
			Request{Op: Open, Path: "new", New: 1, Flags: createsNew | unix.O_TRUNC, Mode: 0o644},
			func(s *restartable) { s.write("new", "next") }, "grep next new",
		},
		"empty":    {Request{Op: Open, Path: "a", New: 1, Flags: unix.O_WRONLY | unix.O_TRUNC}, remake, "grep next a"},
		"unlink":   {Request{Op: Unlink, Path: "a"}, remake, "grep next a"},
		"rmdir":    {Request{Op: Rmdir, Path: "d"}, func(s *restartable) { s.must(Request{Op: Mkdir, Path: "d", Mode: 0o755}) }, "test -d d"},
		"rename":   {Request{Op: Rename, Path: "a", To: "b"}, remake, "grep A b; grep next a"},
		"exchange": {Request{Op: Rename, Path: "a", To: "b", Flags: unix.RENAME_EXCHANGE}, nil, "grep A b; grep B a"},
		"chmod": {
			Request{Op: Chmod, Path: "a", Mode: 0o600},
			func(s *restartable) { s.must(Request{Op: Chmod, Path: "a", Mode: 0o755}) }, "test -x a; grep A a",
		},
	} {
		for moment, lose := range map[string]func(*restartable){
			"the answer is lost": func(*restartable) {},
			"a restart":          func(s *restartable) { s.restart(); s.restart() },
			"a crash before the outcome is logged": func(s *restartable) {
				if name == "empty" { // its record is stored first
					s.crashAfter(`"record"`)
				} else {
					s.crashAfter(`"intent"`)
				}
			},
		} {
			t.Run(name+"/"+moment, func(t *testing.T) {
				t.Parallel()
				s := newRestartable(t)
				s.shell("echo old >a; mkdir d")
				s.write("a", "A")
				s.write("b", "B")
				r := c.Request
				r.ID = CallID{1, 1}
				s.must(r)
				lose(s)
				if c.meanwhile != nil {
					c.meanwhile(s)
				}
				r.Repeat = true
				if reply := s.must(r); strings.Contains(c.after, "new") && reply.Stat.Ino == 0 {
					t.Error("the answer does not describe the new name")
				}
				s.wantSaved(c.after)
			})
		}
	}
}

func TestACallThatNeverActedIsJudgedAfresh(t *testing.T) {
	s := newRestartable(t)
	s.write("a", "A")
	for i, path := range []string{"taken", "a"} { // the server dies between each intent and its step
		id := CallID{1, uint64(i + 1)}
		s.log.addOptional(line{Intent: &intent{step: step{CallID: id}, Path: []byte(path), Before: s.fingerprintOf(s.entryAt(path))}})
	}
	s.restart()
	s.must(Request{Op: Mkdir, Path: "taken", Mode: 0o755})
	if errno := s.ask(Request{Op: Mkdir, Path: "taken", ID: CallID{1, 1}, Repeat: true}).Errno; errno != unix.EEXIST {
		t.Errorf("both nodes made one name: %v", errno)
	}
	s.must(Request{Op: Unlink, Path: "a", ID: CallID{1, 2}, Repeat: true})
	s.wantSaved("test $(ls) = taken")
}

func TestARepeatMayOvertakeItsFirstCopy(t *testing.T) {
	s := newRestartable(t)
	s.write("a", "old")
	first := Request{Op: Unlink, Path: "a", ID: CallID{1, 1}, Oldest: 1}
	repeat := first
	repeat.Repeat = true
	var copies sync.WaitGroup
	for range 4 {
		copies.Go(func() {
			if errno := s.ask(repeat).Errno; errno != 0 {
				t.Error(errno)
			}
		})
	}
	copies.Wait()
	s.write("a", "new")
	s.must(first, Request{Op: Mkdir, Path: "d", Mode: 0o755, ID: CallID{1, 2}, Oldest: 2})
	s.ask(first) // even after the server has forgotten its answer
	if kept := len(s.callers[1].answers) + len(s.log.acted[1]); kept != 2 {
		t.Errorf("%d answers and outcomes are kept for one call", kept)
	}
	s.wantSaved("grep new a")
}

func TestACrashJustAfterAReplacementIsNoConflict(t *testing.T) {
	s := newRestartable(t)
	s.shell("echo old >f")
	s.write("f", "first")
	inode := s.must(Request{Op: Stat, Path: "f"}).Stat.Ino
	s.wantSaved("grep first f")
	s.crashAfter(`"replacement"`)
	if now := s.must(Request{Op: Stat, Path: "f"}).Stat.Ino; now != inode {
		t.Errorf("inode %d has become %d", inode, now)
	}
	s.write("f", "second")
	s.wantSaved("grep second f; test $(ls -A) = f")
}

// A forgetful server does the work of its first call, and loses the answer.
type forgetful struct {
	handler
	heard atomic.Bool
}

func (d *forgetful) Do(r Request, reply *Reply) error {
	err := d.handler.Do(r, reply)
	if !d.heard.Swap(true) {
		return errors.New("the connection broke")
	}
	return err
}

func TestAClientRepeatsUnderTheSameID(t *testing.T) {
	s := newRestartable(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	backendtest.Must(t, err)
	defer listener.Close()
	calls := rpc.NewServer()
	text, err := json.Marshal(endpoint{Version: protocolVersion, Network: "tcp", Address: listener.Addr().String()})
	backendtest.Must(t, err, calls.RegisterName("Cache", &forgetful{handler: handler{t.Context(), s.Server}}),
		os.WriteFile(filepath.Join(s.Slots, endpointName), text, 0o600))
	go calls.Accept(listener)
	client := &Client{Slots: s.Slots}
	for _, want := range []syscall.Errno{0, unix.EEXIST} {
		if got := client.Do(Request{Op: Mkdir, Path: "d", Mode: 0o755}, func() bool { return false }).Errno; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
