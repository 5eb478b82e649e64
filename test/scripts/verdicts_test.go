// Package scripts_test holds everything that reads a job's script to the verdict of the controller's setup.
package scripts_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/app/cli/dacctl"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/control/server"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler/slurm"
	"dataaccelerator/test/sim"
)

// asDacctl makes the test binary dacctl. A run needs a process of its own, since it reaps every child.
const asDacctl = "as-dacctl"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asDacctl {
		os.Exit(dacctl.Main(context.Background(), os.Args[2:], os.Stdout, os.Stderr))
	}
	sim.Prepare()
	os.Exit(m.Run())
}

var must = backendtest.Must

// A site reads sources as rsync does, and has one directory of central storage.
type site struct {
	*sim.Room
	central string
	// userSocket serves the test's user on the compute node.
	userSocket string
	lastJob    int
}

func newSite(t *testing.T) *site {
	s := &site{central: t.TempDir()}
	must(t, os.Mkdir(s.central+"/dir", 0o700), os.WriteFile(s.central+"/file", nil, 0o600))
	// Slurm's commands are stand-ins that know no job.
	bin := t.TempDir()
	for _, command := range []string{"squeue", "scontrol"} {
		must(t, os.Symlink("/bin/false", filepath.Join(bin, command)))
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	var err error
	s.Room, err = sim.Start(context.Background(), sim.Spec{
		Servers: 1, Drives: 1, Nodes: 1, StateDir: t.TempDir(), HostsDir: t.TempDir(),
		Adjust: func(settings *server.Settings) {
			settings.RsyncSlashes = true
			settings.Site.CentralRoots = []string{s.central}
		},
	})
	must(t, err)
	t.Cleanup(s.Close)
	t.Setenv(api.SocketVariable, s.Client.Socket)
	s.userSocket = filepath.Join(s.StateDir, "user")
	user := api.Caller{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Host: "c1", Roles: []model.Role{model.LoginRole, model.ComputeRole}}
	_, err = s.ClientFor(t.Context(), user, s.userSocket)
	must(t, err)
	return s
}

func (s *site) script(directives string) []byte {
	return []byte("#!/bin/sh\n" + strings.ReplaceAll(directives, "CENTRAL", s.central) + "\ntrue\n")
}

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "job.sh")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func failure(status int, output string) error {
	if status == 0 {
		return nil
	}
	return errors.New(output)
}

func callAsSlurm(t *testing.T, args ...string) error {
	var out strings.Builder
	status := slurm.Main(t.Context(), args, &out)
	return failure(status, out.String())
}

// newToken returns a job id, whose buffer is dropped when the test ends.
func (s *site) newToken(t *testing.T) string {
	s.lastJob++
	token := fmt.Sprint(s.lastJob)
	t.Cleanup(func() {
		_, err := api.Teardown.Call(context.Background(), s.Client, api.TeardownRequest{Token: token, Hurry: true})
		must(t, err)
	})
	return token
}

func setupFlags(token, path string) []string {
	return []string{"--token", token, "--user", fmt.Sprint(os.Geteuid()), "--groupid", fmt.Sprint(os.Getegid()), "--job", path}
}

// A reader is one of the ways in which a script is judged.
type reader struct {
	name string
	// knowsUser is false at submission. seesSymbols is false once Slurm has replaced them.
	knowsUser, seesSymbols bool
	judge                  func(t *testing.T, s *site, script []byte) error
}

var readers = []reader{
	{"the controller", true, false, func(t *testing.T, s *site, script []byte) error {
		_, err := api.Setup.Call(t.Context(), s.Client, api.SetupRequest{
			Token: s.newToken(t), UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), Script: script,
		})
		return err
	}},
	{"check", true, true, func(t *testing.T, _ *site, script []byte) error {
		var out strings.Builder
		status := dacctl.Main(t.Context(), []string{"check", save(t, script)}, &out, &out)
		return failure(status, out.String())
	}},
	{"run", true, true, func(t *testing.T, s *site, script []byte) error {
		cmd := exec.Command(os.Args[0], asDacctl, "run", save(t, script))
		cmd.Env = append(os.Environ(), api.SocketVariable+"="+s.userSocket)
		output, err := cmd.CombinedOutput()
		// An accepted script gets its buffer, even if its staging then fails.
		if strings.Contains(string(output), "in pool default") {
			return nil
		}
		if !strings.Contains(string(output), "is refused") {
			t.Errorf("it went on with a script that it should have judged itself (%v): %s", err, output)
		}
		return errors.New(string(output))
	}},
	{"the submit filter", false, true, func(t *testing.T, _ *site, script []byte) error {
		return callAsSlurm(t, "job_submit", "--job", save(t, append([]byte{0}, script...)))
	}},
	{"job_process", false, true, func(t *testing.T, _ *site, script []byte) error {
		return callAsSlurm(t, "job_process", "--job", save(t, script))
	}},
	{"DataWarp's setup", true, false, func(t *testing.T, s *site, script []byte) error {
		return callAsSlurm(t, append([]string{"setup", "--capacity", "default:0"}, setupFlags(s.newToken(t), save(t, script))...)...)
	}},
	{"Lua's setup", true, false, func(t *testing.T, s *site, script []byte) error {
		return callAsSlurm(t, append([]string{"--lua", "setup"}, setupFlags(s.newToken(t), save(t, script))...)...)
	}},
}

const (
	jobdw = "#DW jobdw capacity=1GiB pool=default\n"
	// As rsync reads them, the directory goes to in/dir, and so these two lines have different destinations.
	apart = jobdw + `#DW stage_in type=directory source=CENTRAL/dir destination=$DW_JOB_STRIPED/in
#DW stage_in type=file source=CENTRAL/file destination=$DW_JOB_STRIPED/in`
)

func TestEveryReaderGivesTheSameVerdict(t *testing.T) {
	s := newSite(t)
	for name, c := range map[string]struct {
		directives string
		// mistake is empty for a script that is accepted.
		mistake                 string
		needsUser, needsSymbols bool
		utf16                   bool
	}{
		"a plain job":          {directives: jobdw},
		"saved as UTF-16":      {directives: jobdw, utf16: true},
		"a mistake in UTF-16":  {directives: "#DW jobdw capacity=1.5TiB pool=default", utf16: true, mistake: "line 2: "},
		"an unknown directive": {directives: jobdw + "#DW stag_in", mistake: `line 3: unknown directive "stag_in"`},
		"an unknown pool":      {directives: "#DW jobdw capacity=1GiB pool=fast", mistake: `line 2: unknown pool "fast"`},
		"more than the pool":   {directives: "#DW jobdw capacity=900TiB pool=default", mistake: "line 2: capacity 900TiB is more than"},
		"outside central storage": {
			directives: jobdw + "#DW stage_out type=file source=$DW_JOB_STRIPED/x destination=/elsewhere/x",
			mistake:    `line 3: "/elsewhere/x" is not on central storage`,
		},
		"a service's line outside central storage": {
			directives: jobdw + "#DW checkpoint source=$DW_JOB_STRIPED/c destination=/elsewhere",
			mistake:    `line 3: "/elsewhere" is not on central storage`,
		},
		"a home outside central storage": {
			directives: jobdw + "#DW stage_out type=file source=$DW_JOB_STRIPED/x destination=~/x",
			mistake:    "is not on central storage", needsUser: true,
		},
		"a symbol that would vanish": {
			directives: jobdw + "#DW stage_out type=directory source=$DW_JOB_STRIPED/ destination=CENTRAL/50%_done",
			mistake:    "has a % that Slurm would drop", needsSymbols: true,
		},
		"destinations that only rsync's reading keeps apart": {directives: apart},
		"destinations that only rsync's reading joins": {
			directives: strings.Replace(apart, "file destination=$DW_JOB_STRIPED/in", "file destination=$DW_JOB_STRIPED/in/dir", 1),
			mistake:    "line 4: line 3 has the same destination",
		},
	} {
		script := s.script(c.directives)
		if c.utf16 {
			var err error
			script, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(script)
			must(t, err)
		}
		for _, r := range readers {
			t.Run(name+"/"+r.name, func(t *testing.T) {
				want := c.mistake
				if c.needsUser && !r.knowsUser || c.needsSymbols && !r.seesSymbols {
					want = ""
				}
				if err := r.judge(t, s, script); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			})
		}
	}
}

func TestPathsReadsTheScriptAsTheControllerDid(t *testing.T) {
	s := newSite(t)
	token := s.newToken(t)
	script := save(t, s.script(apart+"\n#DW checkpoint source=$DW_JOB_STRIPED/c destination=CENTRAL/c"))
	must(t, callAsSlurm(t, append([]string{"setup", "--capacity", "default:0"}, setupFlags(token, script)...)...))
	paths := func() string {
		file := filepath.Join(t.TempDir(), "path")
		must(t, callAsSlurm(t, "paths", "--token", token, "--job", script, "--pathfile", file))
		variables, err := os.ReadFile(file)
		must(t, err)
		return string(variables)
	}
	want := paths()

	view, err := api.GetView.Call(t.Context(), s.Client, api.Empty{})
	absent := filepath.Join(t.TempDir(), api.SocketName)
	must(t, err, api.SaveView(absent, view))
	t.Setenv(api.SocketVariable, absent)
	if got := paths(); got != want || !strings.Contains(got, "DW_JOB_CHECKPOINTS=") {
		t.Errorf("without the daemon:\n%swith it:\n%s", got, want)
	}
}

func TestARefusedJobDestroysNoPersistentBuffer(t *testing.T) {
	s := newSite(t)
	_, err := api.CreatePersistent.Call(t.Context(), s.Client, api.CreateRequest{Name: "genome", UID: uint32(os.Geteuid()), Capacity: model.GiB})
	must(t, err)
	script := save(t, s.script(jobdw+"#DW destroy_persistent name=genome\n#DW stage_out type=file source=$DW_JOB_STRIPED/x destination=~/x"))
	err = callAsSlurm(t, append([]string{"--lua", "setup"}, setupFlags(s.newToken(t), script)...)...)
	if err == nil || !strings.Contains(err.Error(), "is not on central storage") {
		t.Errorf("setup gave %v", err)
	}
	status, err := api.Show.Call(t.Context(), s.Client, api.Named{Name: "genome"})
	if err != nil || status.Phase != model.Ready {
		t.Errorf("the persistent buffer is %s (%v)", status.Phase, err)
	}
}
