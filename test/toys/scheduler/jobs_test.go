package scheduler_test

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
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler/all"
	"dataaccelerator/test/sim"
)

func TestMain(m *testing.M) {
	all.Schedulers = append(all.Schedulers, toy{}) // the one line
	sim.Prepare()
	os.Exit(m.Run())
}

var must = backendtest.Must

// A site is a room with an admin host, on which the toy keeps its queue.
type site struct {
	*sim.Room
	t              *testing.T
	spool, central string
	// submit calls as root on the submit host, which has the admin role so that it may name a job's nodes.
	submit *api.Client
}

func newSite(t *testing.T) *site {
	s := &site{t: t, spool: t.TempDir(), central: t.TempDir()}
	t.Setenv(spoolVariable, s.spool)
	t.Setenv("PATH", t.TempDir()) // so that fsck finds no squeue
	var err error
	s.Room, err = sim.Start(context.Background(), sim.Spec{
		Servers: 1, Drives: 1, Nodes: 1, StateDir: t.TempDir(), HostsDir: t.TempDir(),
		Adjust: func(settings *server.Settings) { settings.QueuePeriod = 20 * time.Millisecond },
	})
	must(t, err)
	t.Cleanup(s.Close)
	t.Cleanup(func() { s.Stop("a1") })
	must(t, s.AddHost("a1", model.AdminRole))
	s.submit = s.client(0, submitHost, model.AdminRole)
	return s
}

func (s *site) client(uid uint32, host string, role model.Role) *api.Client {
	caller := api.Caller{UID: uid, Host: host, Roles: []model.Role{role}}
	client, err := s.ClientFor(s.t.Context(), caller, filepath.Join(s.StateDir, fmt.Sprint(host, uid)))
	must(s.t, err)
	return client
}

func (s *site) setup(client *api.Client, token string) error {
	script := fmt.Sprintf(`#!/bin/sh
#DW jobdw capacity=1GiB
#DW stage_in type=file source=%[1]s/input destination=$DW_JOB_STRIPED/input
#DW stage_out type=file source=$DW_JOB_STRIPED/output destination=%[1]s/output
`, s.central)
	_, err := api.Setup.Call(s.t.Context(), client, api.SetupRequest{
		Token: token, UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Script: []byte(script),
	})
	return err
}

// run queues a job, starts it, and does its work, which is to turn its input into capitals.
func (s *site) run(token string) {
	t := s.t
	must(t, os.WriteFile(filepath.Join(s.central, "input"), []byte("results"), 0o600))
	must(t, os.WriteFile(filepath.Join(s.spool, token), nil, 0o600))
	must(t, s.setup(s.submit, token))
	_, err := api.StageIn.Call(t.Context(), s.submit, api.Job{Token: token})
	must(t, err)
	_, err = api.Attach.Call(t.Context(), s.submit, api.AttachRequest{Token: token, Nodes: []string{"c1"}})
	must(t, err)
	buffer := filepath.Join(model.MountPoint(s.MountRoot("c1"), token, ""), model.StripedDir)
	input, err := os.ReadFile(filepath.Join(buffer, "input"))
	must(t, err, os.WriteFile(filepath.Join(buffer, "output"), []byte(strings.ToUpper(string(input))), 0o600))
}

func (s *site) phase(token string) model.Phase {
	status, err := api.Show.Call(s.t.Context(), s.Client, api.Named{Name: token})
	must(s.t, err)
	return status.Phase
}

func (s *site) expectSavedAndReleased(token string) {
	s.t.Helper()
	must(s.t, wait.Retry(s.t.Context(), time.Minute, func() error {
		if phase, leaks := s.phase(token), s.Leaks(); phase != model.Released || len(leaks) > 0 {
			return fmt.Errorf("%s is %s, and has left %q", token, phase, leaks)
		}
		return nil
	}))
	if output, err := os.ReadFile(filepath.Join(s.central, "output")); string(output) != "RESULTS" {
		s.t.Errorf("central storage has %q (%v)", output, err)
	}
}

func expectRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestAToyJobRunsUnderTheToysRules(t *testing.T) {
	s := newSite(t)
	const token = "toy.first"
	ctx := t.Context()
	expectRefusal(t, s.setup(s.Client, token), "driven from l1, not from ctl")
	expectRefusal(t, s.setup(s.submit, "toy.1"), "is no job's token")
	s.run(token)

	_, err := api.Teardown.Call(ctx, s.Client, api.TeardownRequest{Token: token, Hurry: true})
	expectRefusal(t, err, "driven from l1, not from ctl")
	// The toy admits anybody on its host, but the controller's own rule still holds.
	stranger := s.client(uint32(os.Geteuid())+1, submitHost, model.LoginRole)
	_, err = api.Teardown.Call(ctx, stranger, api.TeardownRequest{Token: token, Hurry: true})
	expectRefusal(t, err, "belongs to another user")

	results, err := api.GetResults.Call(ctx, stranger, api.ResultsRequest{Jobs: []string{token}})
	must(t, err)
	view, err := api.GetView.Call(ctx, stranger, api.Empty{})
	must(t, err)
	if len(results.Runs)+len(view.Sessions) > 0 {
		t.Errorf("the toy's jobs are private, but a stranger sees %v and %v", results.Runs, view.Sessions)
	}

	for _, call := range []api.Procedure[api.Job, api.Status]{api.Detach, api.StageOut} {
		_, err = call.Call(ctx, s.submit, api.Job{Token: token})
		must(t, err)
	}
	_, err = api.Teardown.Call(ctx, s.submit, api.TeardownRequest{Token: token})
	must(t, err)
	s.expectSavedAndReleased(token)
}

func TestAJobThatTheToyForgetsIsSavedAndReleased(t *testing.T) {
	s := newSite(t)
	const token = "toy.forgotten"
	s.run(token)
	// Only a job that has been listed can be missed.
	must(t, wait.Retry(t.Context(), time.Minute, func() error {
		if by := s.Records()[0].ListedBy; by != "a1" {
			return fmt.Errorf("it is listed by %q", by)
		}
		return nil
	}))

	// A queue that cannot be read is no reason to end a job.
	must(t, os.RemoveAll(s.spool))
	fsck, err := api.Fsck.Call(t.Context(), s.Client, api.FsckRequest{Repair: true})
	must(t, err)
	if !slices.ContainsFunc(fsck.Findings, func(f model.Finding) bool { return f.Check == "toy" && f.Fix == toy{}.QueueAdvice() }) {
		t.Errorf("fsck does not miss the spool: %+v", fsck.Findings)
	}
	if phase := s.phase(token); phase != model.Running {
		t.Fatalf("without a listing, the job became %s", phase)
	}

	must(t, os.Mkdir(s.spool, 0o700))
	s.expectSavedAndReleased(token)
}
