package node_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/datasettest"
	"dataaccelerator/internal/service/dataset/fusefs"
	"dataaccelerator/internal/service/dataset/node"
	"dataaccelerator/internal/service/dataset/refresh"
	"dataaccelerator/internal/service/dataset/store"
)

var must = datasettest.Must

// TestMain gives the tests a mount namespace, so that a failure leaves no mount on the machine.
func TestMain(m *testing.M) {
	const unshared = "DAC_TEST_UNSHARED"
	if len(os.Args) > 1 && os.Args[1] == node.HelperArgument {
		os.Exit(node.Help())
	}
	if os.Geteuid() != 0 || os.Getenv(unshared) != "" {
		os.Exit(m.Run())
	}
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), unshared+"=yes"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if err := cmd.Run(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// A site is one data set, and a node whose backend binds the set's directory.
type site struct {
	t      *testing.T
	source string
	store.Directory
	mounts *node.Mounts
}

func newSite(t *testing.T, source string) *site {
	need.Root(t)
	t.Parallel()
	return &site{t: t, source: source, Directory: store.Directory{Top: t.TempDir()}, mounts: &node.Mounts{Dir: t.TempDir()}}
}

func (s *site) MountVolume(_ context.Context, _ protocol.Volume, path string) error {
	if mounted, _ := mountinfo.Mounted(path); mounted {
		return nil
	}
	return errors.Join(os.MkdirAll(path, 0o700), unix.Mount(s.Top, path, "", unix.MS_BIND, ""))
}

func (s *site) UnmountVolume(_ context.Context, _, path string) error {
	return errors.Join(unix.Unmount(path, unix.MNT_DETACH), os.Remove(path))
}

func (s *site) refresh() string {
	s.Attempt++
	transfer, err := refresh.Run(s.t.Context(), refresh.Options{Source: s.source, Store: s.Directory, Room: func() model.Size { return math.MaxInt64 }})
	must(s.t, err)
	s.InUse = append(s.InUse, transfer.Dataset.Name)
	return transfer.Dataset.Name
}

type job struct {
	*site
	token, buffer, data string
}

func (s *site) job(token string) job {
	buffer := s.t.TempDir()
	j := job{s, token, buffer, filepath.Join(buffer, model.StripedDir, "in/data")}
	must(s.t, os.MkdirAll(j.data, 0o755))
	s.t.Cleanup(j.detach)
	return j
}

func (j job) attach(version string) error {
	return j.mounts.Attach(j.t.Context(), j.site, j.token, j.buffer, protocol.Volume{ID: "set"}, protocol.DatasetMount{Version: version, Destination: "in/data", Stored: model.GiB})
}

func (j job) detach() {
	ctx := context.Background()
	must(j.t, errors.Join(j.mounts.Hide(ctx, j.token, j.buffer), j.mounts.Release(ctx, j.site, j.token)))
}

func (j job) mount() *mountinfo.Info {
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(j.buffer))
	must(j.t, err)
	if len(found) != 1 {
		j.t.Fatalf("the buffer has the mounts %v", found)
	}
	return found[0]
}

func (s *site) wantNothingLeft() {
	s.t.Helper()
	left, err := os.ReadDir(s.mounts.Dir)
	must(s.t, err)
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Dir(s.Top)))
	must(s.t, err)
	for _, m := range mounts {
		if m.Mountpoint != s.Top {
			s.t.Errorf("%s is still mounted", m.Mountpoint)
		}
	}
	if len(left) > 0 {
		s.t.Errorf("%v is left", left)
	}
}

func TestEveryWayOfMountingShowsTheSource(t *testing.T) {
	source := datasettest.Sample(t)
	want := datasettest.Describe(t, source)
	for _, way := range []string{"as the kernel can", "through loop devices", "through FUSE"} {
		t.Run(way, func(t *testing.T) {
			s, wantType, wantSource := newSite(t, source), "erofs", "/"
			if way == "through loop devices" { // EROFS cannot read the files of a tmpfs itself
				must(t, unix.Mount("tmpfs", s.Top, "tmpfs", 0, ""))
				t.Cleanup(func() { must(t, unix.Unmount(s.Top, unix.MNT_DETACH)) })
				wantSource = "/dev/loop"
			}
			s.mounts.ReadAhead = model.MiB // the rest is read when it is used
			version, j := s.refresh(), s.job("1")
			if way == "through FUSE" { // the kernel refuses this index, as one without EROFS does any
				must(t, os.WriteFile(filepath.Join(store.Path(s.Top, false), store.Version{Name: version}.IndexFile()), make([]byte, 4096), 0))
				wantType, wantSource = fusefs.Type, ""
			}
			must(t, j.attach(version))
			datasettest.Equal(t, want, datasettest.Describe(t, j.data))
			if m := j.mount(); m.FSType != wantType || !strings.HasPrefix(m.Source, wantSource) || !strings.HasPrefix(m.Options, "ro,nosuid,nodev") {
				t.Errorf("the mount is %+v", m)
			}
			if err := os.WriteFile(j.data+"/byte", nil, 0); !errors.Is(err, unix.EROFS) {
				t.Errorf("writing gave %v", err)
			}
			j.detach()
			s.wantNothingLeft()
		})
	}
}

func TestTheKernelShowsHoles(t *testing.T) {
	s := newSite(t, datasettest.Sample(t))
	j := s.job("1")
	must(t, j.attach(s.refresh()))
	sparse, err := os.Open(j.data + "/sparse")
	must(t, err)
	defer sparse.Close()
	data, err := sparse.Seek(0, unix.SEEK_DATA)
	if errors.Is(err, unix.EINVAL) || data == 0 {
		t.Skip("this kernel's EROFS does not tell where holes are")
	}
	if hole, _ := sparse.Seek(data, unix.SEEK_HOLE); data != 20<<20 || hole > data+64<<10 {
		t.Errorf("the data lies from %d to %d", data, hole)
	}
}

func TestJobsShareAMountAndKeepTheirVersions(t *testing.T) {
	s := newSite(t, t.TempDir())
	datasettest.Write(t, s.source+"/a", []byte("old"))
	old, was := s.refresh(), datasettest.Describe(t, s.source)
	first, second, third := s.job("1"), s.job("10"), s.job("3")
	must(t, errors.Join(first.attach(old), second.attach(old)))
	datasettest.Write(t, s.source+"/a", []byte("new"))
	must(t, third.attach(s.refresh()))
	if a, b := first.mount(), second.mount(); a.Major != b.Major || a.Minor != b.Minor {
		t.Errorf("two jobs have one version as %+v and %+v", a, b)
	}

	s.mounts = &node.Mounts{Dir: s.mounts.Dir} // the daemon restarts, and repeats its tasks
	must(t, second.attach(old))
	second.mount()
	first.detach()
	datasettest.Equal(t, was, datasettest.Describe(t, second.data))
	second.detach()
	datasettest.Equal(t, datasettest.Describe(t, s.source), datasettest.Describe(t, third.data))
	third.detach()
	s.wantNothingLeft()
}

func TestNoLinkLeadsAMountElsewhere(t *testing.T) {
	s := newSite(t, t.TempDir())
	version, elsewhere := s.refresh(), t.TempDir()
	must(t, os.Mkdir(elsewhere+"/data", 0o755))
	for token, link := range map[string]string{"1": "", "2": "/.."} {
		j := s.job(token)
		link = filepath.Clean(j.data + link)
		must(t, errors.Join(os.RemoveAll(link), os.Symlink(elsewhere, link)))
		if err := j.attach(version); err == nil || !strings.Contains(err.Error(), "no longer the directory") {
			t.Errorf("attaching through %s gave %v", link, err)
		}
		j.detach()
	}
	s.wantNothingLeft()
}

func TestAMountThatAJobHasMovedOrKeptOpenIsRemoved(t *testing.T) {
	s := newSite(t, t.TempDir())
	j := s.job("1")
	must(t, j.attach(s.refresh()))
	open, err := os.Open(j.data)
	must(t, err)
	defer open.Close()
	must(t, os.Rename(filepath.Dir(j.data), t.TempDir()+"/moved"))
	j.detach()
	s.wantNothingLeft()
}
