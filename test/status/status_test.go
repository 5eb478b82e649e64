// Package status_test looks at the status page with Chromium, and at the metrics with promtool, in a simulated room.
package status_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/app/web"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
	"dataaccelerator/test/sim"
)

func TestMain(m *testing.M) {
	sim.Prepare()
	rig.Main(m)
}

var must = backendtest.Must

func startRoom(t *testing.T, spec sim.Spec) *sim.Room {
	spec.StateDir, spec.HostsDir = rig.Self().TempDir(t), rig.Self().TempDir(t)
	room, err := sim.Start(context.Background(), spec)
	must(t, err)
	t.Cleanup(room.Close)
	return room
}

func newServer(room *sim.Room) *web.Server {
	return &web.Server{
		Self: "ctl", IsOperator: func(uid uint32) bool { return int(uid) == os.Geteuid() },
		StoreProblem: func() *model.Finding { return nil },
		Overview: func(ctx context.Context) (api.Overview, error) {
			return api.GetOverview.Call(ctx, api.NewClient(room.Client.Socket, 0), api.Empty{})
		},
	}
}

func serve(t *testing.T, s *web.Server, tokenFile string) (url string) {
	listener, err := s.Listen("127.0.0.1:0", tokenFile, "", "")
	must(t, err)
	go func() { _ = s.Serve(t.Context(), listener) }() // it ends with the test
	return "http://" + listener.Addr().String()
}

func fetch(t *testing.T, method, url string, change func(*http.Request)) (status int, body string) {
	request, err := http.NewRequest(method, url, nil)
	must(t, err)
	if change != nil {
		change(request)
	}
	response, err := (&http.Client{Transport: new(http.Transport)}).Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(text)
}

func newJob(room *sim.Room, number int, directives ...string) sim.Job {
	return sim.Job{Room: room, Token: fmt.Sprint(number), UID: uint32(os.Geteuid()), Directives: directives, Nodes: []string{"c1"}}
}

func TestWhoMayLook(t *testing.T) {
	room := startRoom(t, sim.Spec{Servers: 1, Drives: 1, Nodes: 1})
	j := newJob(room, 4711, "#DW jobdw capacity=1GiB")
	j.Directives = append(j.Directives, "#DW stage_in type=file source=/private-path destination=$DW_JOB_STRIPED/f")
	if err := j.Do(t.Context(), "setup", "data_in"); err == nil {
		t.Fatal("a missing file was staged in")
	}
	other := newJob(room, 4712, "#SBATCH -J private-name", "#DW jobdw capacity=1GiB")
	other.UID = 65534
	must(t, other.Do(t.Context(), "setup"))
	const token = "0123456789abcdef"
	tokenFile := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(tokenFile, []byte("\ufeff"+token+"\r\n"), 0o600))
	strangers := newServer(room)
	strangers.IsOperator = func(uint32) bool { return false }
	open, guarded, strange := serve(t, newServer(room), ""), serve(t, newServer(room), tokenFile), serve(t, strangers, "")
	for name, c := range map[string]struct {
		method, url string
		change      func(*http.Request)
		status      int
		seesName    bool
	}{
		"an operator":     {"GET", open, nil, 200, true},
		"another user":    {"GET", strange, nil, 200, false},
		"a write":         {"POST", open, nil, 405, false},
		"a rebound name":  {"GET", open, func(r *http.Request) { r.Host = "example.org" }, 403, false},
		"no token":        {"GET", guarded, nil, 401, false},
		"metrics, either": {"GET", guarded + "/metrics", func(r *http.Request) { r.SetBasicAuth("", "wrong") }, 401, false},
		"a password":      {"GET", guarded, func(r *http.Request) { r.SetBasicAuth("any", token) }, 200, true},
		"a bearer":        {"GET", guarded, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token) }, 200, true},
		"readiness":       {"GET", guarded + "/readyz", nil, 200, false},
	} {
		if status, body := fetch(t, c.method, c.url, c.change); status != c.status || strings.Contains(body, "private-name") != c.seesName {
			t.Errorf("%s got %d: %.100s", name, status, body)
		}
	}
	if _, err := newServer(room).Listen("0.0.0.0:0", "", "", ""); err == nil || !strings.Contains(err.Error(), "needs a token") {
		t.Errorf("listening everywhere without a token gave %v", err)
	}
	if _, body := fetch(t, "GET", strange, nil); !strings.Contains(body, "private-path") {
		t.Error("an owner is not told why a job has failed")
	}
	room.Stop("")
	rig.Eventually(t, "it is not ready", func() bool { status, _ := fetch(t, "GET", open+"/readyz", nil); return status == 503 })
	if status, _ := fetch(t, "GET", open+"/healthz", nil); status != 200 {
		t.Errorf("its health is %d", status)
	}
}

func TestAForgottenJobLeavesTheStore(t *testing.T) {
	history := time.Nanosecond
	room := startRoom(t, sim.Spec{Servers: 1, Drives: 1, Nodes: 1, Adjust: func(s *server.Settings) { s.History = history }})
	must(t, newJob(room, 1, "#DW jobdw capacity=1GiB").Do(t.Context(), sim.Calls...))
	// The forgetting is stored no later than the next job.
	must(t, newJob(room, 2, "#DW jobdw capacity=1GiB").Do(t.Context(), "setup"))
	history = time.Hour
	must(t, room.Restart(""))
	if _, err := api.Show.Call(t.Context(), room.Client, api.Named{Name: "1"}); !api.IsNotFound(err) {
		t.Errorf("after a restart, showing it gave %v", err)
	}
}
