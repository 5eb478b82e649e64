package sim

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/base/wait"
)

var subject = backendtest.Subject{
	Name: backendName,
	New: func(_ context.Context, host backend.Host) (backend.Backend, error) {
		return Backend{Host: host.Name, Hardware: &Hardware{}, MountDelay: 5 * time.Millisecond}, nil
	},
}

func TestMain(m *testing.M) {
	Prepare()
	os.Exit(backendtest.Main(m, subject))
}

func TestTheSimulatedBackendConforms(t *testing.T) { backendtest.Run(t, subject) }

var must = backendtest.Must

func start(t *testing.T, spec Spec) *Room {
	t.Helper()
	t.Parallel()
	for _, dir := range []*string{&spec.StateDir, &spec.HostsDir} {
		*dir = tempDir(t)
	}
	r, err := Start(context.Background(), spec)
	must(t, err)
	t.Cleanup(r.Close)
	return r
}

// tempDir, unlike t.TempDir, can be reached by any user.
func tempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "sim")
	must(t, err, os.Chmod(dir, 0o755))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func (r *Room) job(token string, directives ...string) Job {
	return Job{Room: r, Token: token, UID: uint32(os.Geteuid()), Directives: directives, Nodes: []string{"c1"}}
}

func (r *Room) show(t *testing.T, name string) api.Status {
	t.Helper()
	s, err := api.Show.Call(t.Context(), r.Client, api.Named{Name: name})
	must(t, err)
	return s
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	must(t, wait.Retry(t.Context(), time.Minute, try))
}

func (r *Room) expectNoLeaks(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		if leaks := r.Leaks(); len(leaks) > 0 {
			return fmt.Errorf("left over: %q", leaks)
		}
		return nil
	})
}

func TestMoreJobsThanFitAllRun(t *testing.T) {
	r := start(t, Spec{Servers: 3, Drives: 2, Nodes: 40})
	var jobs errgroup.Group
	for i := range 60 {
		j := r.job(fmt.Sprint(i+1), fmt.Sprintf("#DW jobdw capacity=%dGiB", 1+37*i))
		j.Nodes = Names("c", 1+i%40)
		jobs.Go(func() error { return j.Do(t.Context(), Calls...) })
	}
	must(t, jobs.Wait())
	r.expectNoLeaks(t)
}

func TestALiveBufferShowsAsALeak(t *testing.T) {
	r := start(t, Spec{Servers: 1, Drives: 1, Nodes: 1})
	must(t, r.job("1", "#DW jobdw capacity=1GiB").Do(t.Context(), Calls[:3]...))
	// The view, the record, the files, the mount, its note, the slice, and its claim.
	if leaks := r.Leaks(); len(leaks) != 7 {
		t.Errorf("%q", leaks)
	}
}
