package stage

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// daemonArgument makes the test binary run one job, as a daemon that can be killed.
const daemonArgument = "test-daemon"

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == WorkerArgument:
		os.Exit(Work())
	case len(os.Args) > 2 && os.Args[1] == daemonArgument:
		var j Job
		must(json.Unmarshal([]byte(os.Args[2]), &j))
		must(json.NewEncoder(os.Stdout).Encode(Run(context.Background(), j, Line{})))
		os.Exit(0)
	}
	os.Exit(m.Run())
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// A site is one user's buffer and central storage. Under root, the user is one
// with no account, so that permissions count.
type site struct {
	*testing.T
	user                       model.User
	dir, top, striped, central string
}

func newSite(t *testing.T) *site {
	s := &site{T: t, user: model.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}, dir: t.TempDir()}
	if s.user.UID == 0 {
		s.user = model.User{UID: 54321, GID: 54322, Name: "alice"}
	}
	s.check(os.Chmod(filepath.Dir(s.dir), 0o755))
	s.check(os.Chmod(s.dir, 0o755))
	s.top = s.volume("job")
	s.striped, s.central = s.top+"/global", s.dir+"/central"
	s.mkdir(s.central)
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) volume(name string) string {
	top := s.dir + "/" + name
	s.check(os.MkdirAll(top+"/private", 0o755))
	s.check(os.Chmod(top, 0o711))
	s.check(os.Chmod(top+"/private", 0o755))
	s.mkdir(top + "/global")
	return top
}

func (s *site) give(path string) {
	s.check(os.Lchown(path, int(s.user.UID), int(s.user.GID)))
}

func (s *site) mkdir(path string) {
	if _, err := os.Stat(path); err != nil {
		s.mkdir(filepath.Dir(path))
		s.check(os.Mkdir(path, 0o755))
		s.give(path)
	}
}

func (s *site) write(path, text string) {
	s.mkdir(filepath.Dir(path))
	s.check(os.WriteFile(path, []byte(text), 0o644))
	s.give(path)
}

// mountCentral makes central storage a file system of its own.
func (s *site) mountCentral() {
	need.Root(s.T)
	s.check(syscall.Mount("central", s.central, "tmpfs", 0, "size=16m"))
	s.Cleanup(func() { s.check(syscall.Unmount(s.central, syscall.MNT_DETACH)) })
}

// mountWholeSeconds mounts a file system whose times have no fractions, as on MooseFS and Lustre.
func (s *site) mountWholeSeconds(name string) {
	image, mount := s.dir+"/image", s.dir+"/"+name
	s.mkdir(mount)
	for _, command := range [][]string{
		// Small inodes have no room for fractions of a second.
		{need.Program(s.T, "mkfs.ext4", "e2fsprogs"), "-q", "-I", "128", image, "8M"},
		{need.Program(s.T, "mount", "mount"), "-o", "loop", image, mount},
	} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			s.Fatalf("%v: %v: %s", command, err, out)
		}
	}
	s.Cleanup(func() { s.check(syscall.Unmount(mount, syscall.MNT_DETACH)) })
}

// job returns a stage-out or a stage-in.
func (s *site) job(out bool, stages ...model.Stage) Job {
	if out {
		return s.jobWith(protocol.StagingPayload{StageOut: &protocol.StageOut{Stages: stages}})
	}
	return s.jobWith(protocol.StagingPayload{StageIn: &protocol.StageIn{Stages: stages}})
}

func (s *site) move(out bool, stage model.Stage) Job {
	return s.jobWith(protocol.StagingPayload{Move: &protocol.Move{Out: out, Stage: stage}})
}

func (s *site) rescue(to string) Job {
	return s.jobWith(protocol.StagingPayload{Rescue: &protocol.Rescue{To: to}})
}

func (s *site) jobWith(payload protocol.StagingPayload) Job {
	return Job{
		Staging:    protocol.Staging{Job: protocol.Job{Token: "7", Owner: s.user}, StagingPayload: payload},
		Roots:      map[string]string{"": s.top},
		MountRoot:  s.dir + "/mnt",
		Journal:    s.TempDir() + "/journal",
		StallLimit: time.Minute,
	}
}

func line(kind model.StageType, central, inBuffer string) model.Stage {
	return model.Stage{Type: kind, Central: central, Buffer: model.Location{Path: inBuffer}}
}

func (s *site) succeed(j Job) *model.Transfer {
	s.Helper()
	o := Run(s.Context(), j, Line{})
	if o.Error != "" {
		s.Fatal(o.Error)
	}
	return o.Transfer
}

func (s *site) fail(j Job, mentions ...string) model.Outcome {
	s.Helper()
	o := Run(s.Context(), j, Line{})
	s.expectFailure(o, mentions...)
	return o
}

func (s *site) expectFailure(o model.Outcome, mentions ...string) {
	s.Helper()
	if o.Error == "" || o.Transfer == nil {
		s.Fatalf("want a failure with a transfer, got %+v", o)
	}
	for _, text := range mentions {
		if !strings.Contains(o.Error, text) {
			s.Errorf("%q does not mention %q", o.Error, text)
		}
	}
}

// expect compares the regular files under dir.
func (s *site) expect(dir string, want map[string]string) {
	s.Helper()
	got := map[string]string{}
	s.check(fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || !e.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(dir + "/" + path)
		got[path] = string(text)
		return err
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", dir, diff)
	}
}
