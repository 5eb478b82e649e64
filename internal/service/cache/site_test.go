package cache_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/base/outage"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/cache"
	"dataaccelerator/internal/service/cache/fusefs"
	"dataaccelerator/internal/transfer/mover"
)

// The job's user has no account, so that permissions count. The colleague shares the project's group.
const user, colleague, project = 54321, 54323, 54330

// An order makes the test binary a cache's server, its stage-out or a node's client.
type order struct {
	Role, Central, Slots, Mount string
	PossibleLoss                string
	Rate                        int64
	Verify, NoPassthrough       bool
}

type ending struct {
	cache.Result
	Error  string
	Outage bool
}

func TestMain(m *testing.M) {
	var o order
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &o) != nil {
		os.Exit(m.Run())
	}
	if err := o.run(); err != nil {
		panic(err)
	}
}

func (o order) run() error {
	if o.Role == "client" {
		mounted, err := fusefs.Mount(o.Mount, o.Slots, !o.NoPassthrough)
		if err == nil {
			mounted.Wait()
		}
		return err
	}
	if err := errors.Join(syscall.Setgroups([]int{project}), syscall.Setgid(user), syscall.Setuid(user)); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	settings := cache.Settings{
		Dir: o.Central, Capacity: 256 * model.MiB, Slots: o.Slots, Job: "7", PossibleLoss: o.PossibleLoss,
		Options: func() mover.Options { return mover.Options{Verify: o.Verify, Rate: func() int64 { return o.Rate }} },
	}
	if o.Role == "abandon" {
		return report(cache.Abandon(ctx, settings))
	}
	server, err := cache.Load(ctx, settings)
	if err != nil {
		return err
	}
	if o.Role == "serve" {
		if err := server.Serve(ctx, ""); ctx.Err() == nil {
			return err
		}
		return nil
	}
	return report(server.Finish(ctx))
}

func report(result cache.Result, err error) error {
	e := ending{Result: result}
	if err != nil {
		e.Error, e.Outage = err.Error(), outage.Is(err)
	}
	return json.NewEncoder(os.Stdout).Encode(e)
}

// A site is a central directory, and a job's cache of it on two nodes. Each part is a process that can be killed.
type site struct {
	*testing.T
	order
	top    string
	a, b   string
	server *exec.Cmd
	nodes  []*exec.Cmd
	files  []*os.File
}

func newSite(t *testing.T) *site {
	need.Root(t)
	t.Parallel()
	s := &site{T: t, top: t.TempDir()}
	s.Central, s.Slots, s.a, s.b = s.top+"/central", s.top+"/slots", s.top+"/a", s.top+"/b"
	s.must(os.Chmod(filepath.Dir(s.top), 0o755), os.Chmod(s.top, 0o755))
	for _, dir := range []string{s.Central, s.Slots, s.a, s.b} {
		s.must(os.Mkdir(dir, 0o755), os.Chown(dir, user, user))
	}
	return s
}

func (s *site) must(errs ...error) { s.Helper(); backendtest.Must(s.T, errs...) }

// limit puts a small file system on a directory.
func (s *site) limit(dir, size string) {
	s.must(unix.Mount("small", dir, "tmpfs", 0, "uid=54321,gid=54321,mode=755,size="+size))
	s.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
}

func (s *site) command(role, mount string) *exec.Cmd {
	o := s.order
	o.Role, o.Mount = role, mount
	text, err := json.Marshal(o)
	s.must(err)
	cmd := exec.Command("/proc/self/exe", string(text))
	cmd.Stderr = os.Stderr
	return cmd
}

func (s *site) launch(role, mount string) *exec.Cmd {
	cmd := s.command(role, mount)
	s.must(cmd.Start())
	s.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it may have ended
		_ = unix.Unmount(mount, unix.MNT_DETACH)
	})
	return cmd
}

// begin starts the job.
func (s *site) begin() {
	s.serve()
	for _, dir := range []string{s.a, s.b} {
		s.nodes = append(s.nodes, s.launch("client", dir))
		s.await("the mount", func() bool {
			var here, above unix.Stat_t
			return unix.Stat(dir, &here) == nil && unix.Stat(s.top, &above) == nil && here.Dev != above.Dev
		})
	}
}

func (s *site) serve() { s.server = s.launch("serve", "") }

func (s *site) stopServer(signal syscall.Signal) {
	s.must(s.server.Process.Signal(signal))
	_ = s.server.Wait() // it has been killed
	s.server = nil
}

// finish ends the job, and stages out.
func (s *site) finish() ending { s.Helper(); return s.finishWith("finish") }

func (s *site) finishWith(role string) (e ending) {
	s.Helper()
	for _, file := range s.files {
		file.Close() // the test may have closed it
	}
	if s.server != nil {
		s.stopServer(syscall.SIGTERM)
	}
	for i, node := range s.nodes {
		// Removing the mount point also ends the copies of the mount that other tests' namespaces have taken.
		dir := []string{s.a, s.b}[i]
		s.must(unix.Unmount(dir, unix.MNT_DETACH), os.Remove(dir))
		_ = node.Wait() // a test may have killed it
	}
	s.nodes = nil
	text, err := s.command(role, "").Output()
	s.must(err, json.Unmarshal(text, &e))
	return e
}

// end is finish for a job that must save all, with so many conflicts, and leave nothing of ours behind.
func (s *site) end(conflicts int) ending {
	s.Helper()
	e := s.finish()
	if e.Error != "" || len(e.Conflicts) != conflicts || len(e.Warnings) > 0 {
		s.Fatalf("want %d conflicts and nothing else, got %+v", conflicts, e)
	}
	s.want(s.Central, "find . -name '.dacpart*'", "")
	return e
}

// try runs a script as the user. $A and $B are the nodes' mounts, and $C is the central directory.
func (s *site) try(dir, script string) (string, error) {
	cmd := exec.Command("bash", "-ec", `umask 022; cd "$0"; `+script, dir)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "TZ=UTC", "A="+s.a, "B="+s.b, "C="+s.Central)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{project}}}
	output, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (s *site) sh(dir, script string) string {
	s.Helper()
	output, err := s.try(dir, script)
	if err != nil {
		s.Fatalf("%s: %v: %s", script, err, output)
	}
	return output
}

func (s *site) want(dir, script, want string) {
	s.Helper()
	if got := s.sh(dir, script); got != want {
		s.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func (s *site) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("%s never came", what)
		}
	}
}

// until waits for a script to succeed in the central directory.
func (s *site) until(script string) {
	s.Helper()
	s.await(script, func() bool { _, err := s.try(s.Central, script); return err == nil })
}

func (s *site) open(path string, flags int) *os.File {
	s.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	s.must(err)
	s.files = append(s.files, file)
	s.Cleanup(func() { file.Close() })
	return file
}

func (s *site) write(file *os.File, text string) {
	s.Helper()
	_, err := file.WriteString(text)
	s.must(err)
}
