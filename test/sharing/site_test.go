// Package sharing_test has two users' jobs share a project directory, through the real dacctl and dacd.
package sharing_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

// A user has a group of their own. Alice and Bob are in the project's too.
type user struct {
	name   string
	id     uint32
	groups []uint32
}

const projectGroup = 61100

var (
	root     = &user{name: "root"}
	alice    = &user{"alice", 61101, []uint32{projectGroup}}
	bob      = &user{"bob", 61102, []uint32{projectGroup}}
	outsider = &user{"outsider", 61103, nil}
	everyone = []*user{alice, bob, outsider}
)

const insideVariable = "DAC_SHARING_INSIDE"

// TestMain runs the tests in a mount namespace, where the users have accounts and no mount outlives them.
func TestMain(m *testing.M) {
	if os.Geteuid() == 0 && os.Getenv(insideVariable) == "" {
		cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), insideVariable+"=1"), os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
		if err := cmd.Run(); cmd.ProcessState == nil {
			panic(err)
		}
		os.Exit(cmd.ProcessState.ExitCode())
	}
	if os.Geteuid() == 0 {
		passwd, group := "root:x:0:0::/root:/bin/sh\n", fmt.Sprintf("root:x:0:\nproject:x:%d:alice,bob\n", projectGroup)
		for _, u := range everyone {
			passwd += fmt.Sprintf("%s:x:%d:%[2]d::/:/bin/sh\n", u.name, u.id)
			group += fmt.Sprintf("%s:x:%d:\n", u.name, u.id)
		}
		if err := errors.Join(cover("/etc/passwd", passwd), cover("/etc/group", group)); err != nil {
			panic(err)
		}
	}
	syscall.Umask(0o022)
	rig.Main(m)
}

func cover(path, text string) error {
	file, err := os.CreateTemp("", "dac-accounts-")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Chmod(0o644), file.Close(), syscall.Mount(file.Name(), path, "", syscall.MS_BIND, ""), os.Remove(file.Name()))
}

// A site is a daemon, and a directory on central storage. In scripts, $C is that directory and $B the job's buffer.
type site struct {
	t       *testing.T
	daemon  *rig.Standalone
	central string
	// slurm, unless zero, is what squeue would say of the jobs that start.
	slurm model.Origin
}

func startDaemon(t *testing.T) *rig.Standalone {
	need.Root(t)
	need.Program(t, "setfacl", "acl")
	return rig.StartStandalone(t, "--capacity", "16GiB")
}

func newSite(t *testing.T, daemon *rig.Standalone) site {
	return site{t: t, daemon: daemon, central: rig.Self().TempDir(t)}
}

func (s site) must(errs ...error) {
	s.t.Helper()
	if err := errors.Join(errs...); err != nil {
		s.t.Fatal(err)
	}
}

func (s site) try(u *user, script string, env ...string) (string, error) {
	cmd := s.daemon.Dacctl(rig.Self())
	shell := exec.Command("/bin/sh", "-ec", script)
	shell.Dir, shell.Env = "/", slices.Concat(cmd.Env, []string{"PATH=/usr/bin:/bin:" + filepath.Dir(cmd.Path), "C=" + s.central}, env)
	shell.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: u.id, Gid: u.id, Groups: u.groups}}
	output, err := shell.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %s: %w: %s", u.name, script, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

func (s site) run(u *user, script string, env ...string) string {
	s.t.Helper()
	output, err := s.try(u, script, env...)
	s.must(err)
	return output
}

// A job is driven by the calls that Slurm makes.
type job struct {
	site
	id     string
	user   *user
	dir    string
	buffer string
}

// start returns once the job would be running.
func (s site) start(id int, u *user, directives ...string) (*job, error) {
	j := &job{site: s, id: fmt.Sprint(id), user: u, dir: s.t.TempDir()}
	lines := strings.NewReplacer("$C", s.central, "$B", "$DW_JOB_STRIPED").Replace(strings.Join(directives, "\n"))
	script := []byte("#!/bin/sh\n#DW jobdw capacity=10MiB\n" + lines + "\ntrue\n")
	s.must(os.WriteFile(j.dir+"/script", script, 0o600), os.WriteFile(j.dir+"/nodes", []byte("c1\n"), 0o600))
	_, err := api.Setup.Call(s.t.Context(), api.NewClient(s.daemon.Socket, 0), api.SetupRequest{Token: j.id, UID: u.id, GID: u.id, Script: script, Origin: s.slurm})
	if err == nil {
		err = j.call("data_in", "paths --pathfile "+j.dir+"/paths", "pre_run --nodehostnamefile "+j.dir+"/nodes")
	}
	variables, _ := os.ReadFile(j.dir + "/paths") // it is missing only after an error
	_, j.buffer, _ = strings.Cut(string(variables), "DW_JOB_STRIPED=")
	j.buffer, _, _ = strings.Cut(j.buffer, "\n")
	return j, err
}

func (j *job) call(functions ...string) error {
	var script string
	for _, function := range functions {
		script += fmt.Sprintf("dacctl --function %s --token %s --job %s/script\n", function, j.id, j.dir)
	}
	_, err := j.try(root, script)
	return err
}

func (j *job) env() []string {
	return []string{"B=" + j.buffer, "DW_JOB_STRIPED=" + j.buffer, "SLURM_JOB_ID=" + j.id}
}

func (j *job) stageOut() error { return j.call("post_run", "data_out") }

// drop releases the buffer, whether or not it is saved.
func (j *job) drop() { j.must(j.call("teardown --hurry")) }

// reported returns all that dacctl show lists under a key, such as "conflicts".
func (j *job) reported(key string) (text string) {
	var status any
	j.must(json.Unmarshal([]byte(j.run(j.user, "dacctl show --json "+j.id)), &status))
	var search func(any)
	search = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				search(item)
			}
		case map[string]any:
			for name, item := range value {
				if name == key {
					text += fmt.Sprintln(item)
				}
				search(item)
			}
		}
	}
	search(status)
	return text
}
