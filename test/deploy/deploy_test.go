// Package deploy_test sets a cluster up as a site would: from a package, with Ansible, under systemd.
package deploy_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/tool/lab"
	"dataaccelerator/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var packageFile = flag.String("package", "", "install this `file`, in place of a tar of the present sources")

func run(t *testing.T, cmd *exec.Cmd, environment ...string) string {
	t.Helper()
	cmd.Dir, cmd.Env = rig.Root(t), append(os.Environ(), environment...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func findPackage(t *testing.T) string {
	if *packageFile != "" {
		return *packageFile
	}
	dir := t.TempDir()
	run(t, exec.Command("scripts/package.sh", rig.Binaries(t), "any", dir), "FORMATS=", "CGO_ENABLED=0")
	made, _ := filepath.Glob(dir + "/*.tar.gz") // the pattern is sound
	return made[0]
}

// play returns how many of the tasks changed something, by host.
func play(t *testing.T, l *rig.Lab, arguments ...string) map[string]string {
	t.Helper()
	dir := filepath.Join(rig.Root(t), "packaging/ansible")
	output := run(t, exec.Command("ansible-playbook", append([]string{
		"-i", dir + "/inventory.yml", dir + "/site.yml", "--limit", "ctl,s1,c1", "-e", "ansible_user=root ansible_python_interpreter=/usr/bin/python3",
	}, arguments...)...),
		"PATH="+rig.Binaries(t)+":"+os.Getenv("PATH"), "DACLAB_DIR="+l.Dir, "HOME="+t.TempDir(), "ANSIBLE_HOME="+t.TempDir(), "LC_ALL=C.UTF-8",
		"ANSIBLE_SSH_EXECUTABLE="+dir+"/daclab-ssh.sh", "ANSIBLE_SSH_TRANSFER_METHOD=piped", "ANSIBLE_PIPELINING=true")
	changed := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\w+) +: ok=\d+ +changed=(\d+)`).FindAllStringSubmatch(output, -1) {
		changed[match[1]] = match[2]
	}
	if len(changed) != 3 {
		t.Fatalf("want three hosts in:\n%s", output)
	}
	return changed
}

func TestFromAPackageToAJob(t *testing.T) {
	need.Program(t, "ansible-playbook", "ansible-core")
	need.Program(t, lab.Systemd.Name, lab.Systemd.DebianPackage)
	l := rig.StartLab(t, "--bare", "--servers", "1", "--compute", "1")
	// The role keeps a filter that the site has already.
	l.WriteFile("root", "ctl", "/etc/slurm/job_submit.lua", `function slurm_job_submit(job) job.comment = "the site's" return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end
`)
	install := []string{"-e", "dac_package=" + findPackage(t)}
	for host, changed := range play(t, l, install...) {
		if changed == "0" {
			t.Errorf("the first run changed nothing on %s", host)
		}
	}
	for host, changed := range play(t, l, install...) {
		if changed != "0" {
			t.Errorf("the second run changed %s things on %s", changed, host)
		}
	}
	if complaints := l.Run("root", "s1", "systemd-analyze verify --man=no dacd.service dacd-standalone.service"); complaints != "" {
		t.Error(complaints)
	}

	l.Run("root", "ctl", `dacctl slurm-config slurm.conf >>/etc/slurm/slurm.conf
		dacctl slurm-config burst_buffer.conf >/etc/slurm/burst_buffer.conf; systemctl restart slurmctld`)
	l.Await("root", "ctl", "dacctl doctor")
	job := l.Run("alice", "ctl", `sbatch --parsable <<'END'
#!/bin/sh -e
#DW jobdw capacity=1GiB
#DW stage_out type=file source=$DW_JOB_STRIPED/log destination=~/log
exec 3>$DW_JOB_STRIPED/log
echo before >&3; touch started
until [ -e go ]; do sleep 0.1; done
echo after >&3
END`)
	l.Await("alice", "ctl", "test -e started")
	l.Run("alice", "ctl", "squeue -h -o %k -j "+job+` | grep -x "the site's"`)
	next := l.Run("alice", "ctl", "sbatch --parsable --dependency afterok:"+job+" --wrap 'cp log copy'")
	// Spares come and go meanwhile, so only the servers that work in the job's volume count.
	_, id, _ := strings.Cut(l.Run("alice", "ctl", "dacctl show "+job+" | grep -o '"+job+"@[a-z0-9]*' | uniq"), "@")
	servers := "{ pgrep 'mfs(master|chunk)' | xargs pwdx || true; } 2>/dev/null | grep /volumes/" + id + "/"
	for host, daemons := range map[string]string{"s1": servers, "c1": "pgrep mfsmount", "ctl": "pgrep slurmctld"} {
		before := l.Run("root", host, daemons)
		// Only a unit that waits for readiness lets the call after it find the socket.
		l.Run("root", host, "systemctl restart dacd; curl --fail --silent --unix-socket /var/lib/dac/dacd.sock -o /dev/null http://dacd/ || test $? != 7")
		if after := l.Run("root", host, daemons); after != before {
			t.Errorf("a restart on %s changed other processes from %q to %q", host, before, after)
		}
	}
	l.Run("alice", "ctl", "touch go")
	l.Await("alice", "ctl", "dacctl show "+job+" | grep -x 'Phase: *released'")
	if log := l.Run("alice", "ctl", "dacctl wait "+next+" >/dev/null; cat copy"); log != "before\nafter" {
		t.Errorf("the job's output is %q", log)
	}

	l.Run("root", "c1", "systemctl stop dacd; rm -r /var/lib/dac/*; systemctl start dacd-standalone")
	l.Run("alice", "c1", "mkdir input; echo text >input/a; dacctl run $(dirname $(which dacctl))/../share/data-accelerator/examples/checksum.sh; grep -F ./a results/checksums")
}
