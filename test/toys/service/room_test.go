package service_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/all"
	"dataaccelerator/test/sim"
)

func TestMain(m *testing.M) {
	all.Services = append(all.Services, stamp{}) // the one line
	sim.Prepare()
	os.Exit(m.Run())
}

var must = backendtest.Must

// await returns job 7's status once it passes the test.
func await(t *testing.T, room *sim.Room, test func(api.Status) bool) (s api.Status) {
	t.Helper()
	must(t, wait.Retry(t.Context(), time.Minute, func() (err error) {
		s, err = api.Show.Call(t.Context(), room.Client, api.Named{Name: "7"})
		if err == nil && !test(s) {
			return fmt.Errorf("it is %s (%s), and its services say %q", s.Phase, s.Reason, s.Services)
		}
		return err
	}))
	return s
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want %q", err, want)
	}
}

func TestAServiceNeedsOneFolderAndOneLine(t *testing.T) {
	ctx, central := t.Context(), t.TempDir()
	room, err := sim.Start(context.Background(), sim.Spec{Servers: 1, Drives: 1, Nodes: 2, StateDir: t.TempDir(), HostsDir: t.TempDir()})
	must(t, err)
	t.Cleanup(room.Close)
	jobWith := func(keys string) sim.Job {
		lines := []string{"#DW jobdw capacity=1GiB", "#DW stamp source=$DW_JOB_STRIPED/out destination=" + central + keys}
		return sim.Job{Room: room, Token: "7", UID: uint32(os.Geteuid()), Directives: lines, Nodes: []string{"c1", "c2"}}
	}

	// Its line is parsed, and judged as the others are.
	expectError(t, jobWith("").Do(ctx, "setup"), "line 3: stamp needs word=")
	expectError(t, jobWith(" wrod=hello").Do(ctx, "setup"), "did you mean word?")
	job := jobWith(" word=hello")
	must(t, job.Do(ctx, "setup", "data_in"))

	// The request outlasts the controller. The job gets the variable, and the hooks run on the nodes and in the mover.
	must(t, room.Restart(""), room.AwaitHosts(), job.Do(ctx, "pre_run"))
	running := await(t, room, func(s api.Status) bool { return slices.Contains(s.Services, "line 3: stamping for job 7") })
	if !slices.Contains(running.Environment, "DW_JOB_STAMP=/mnt/dac/7_job_stamp") {
		t.Errorf("the job's environment is %q", running.Environment)
	}
	for _, node := range job.Nodes {
		expectFile(t, filepath.Join(room.MountRoot(node), "7_job_stamp"), "hello on "+node)
	}
	result := model.Location{Path: "out/result"}.OnNode(room.MountRoot("c1"), "7") // Begin has made the directory
	must(t, os.WriteFile(result, []byte("42"), 0o644))

	// Its failure to finish holds the buffer, until a retry succeeds.
	closed := filepath.Join(central, "closed")
	must(t, os.WriteFile(closed, nil, 0o644), job.Do(ctx, "post_run"))
	expectError(t, job.Do(ctx, "data_out"), "the destination is closed")
	must(t, job.Do(ctx, "teardown"))
	await(t, room, func(s api.Status) bool { return s.Phase == model.Held && strings.Contains(s.Reason, "is closed") })
	must(t, os.Remove(closed))
	_, err = api.Retry.Call(ctx, room.Client, api.Named{Name: "7"})
	must(t, err)
	await(t, room, func(s api.Status) bool { return s.Phase == model.Released && len(s.Dropped) == 0 })
	expectFile(t, filepath.Join(central, "result"), "42")
	if leaks := room.Leaks(); len(leaks) > 0 {
		t.Errorf("these are left: %q", leaks)
	}
}
