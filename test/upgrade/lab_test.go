//go:build upgrade

package upgrade_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/test/rig"
)

// TestLab upgrades under a job that Slurm is running on MooseFS: the controller first, and then the other hosts.
func TestLab(t *testing.T) {
	need.Program(t, "jq", "jq")
	l := rig.NewLab(t)
	up := l.Daclab("up", "--owner", strconv.Itoa(os.Getpid()), "--servers", "2", "--compute", "1")
	up.Path = filepath.Join(buildRelease(t), "daclab")
	rig.Start(t, up).Expect(0)
	restart := func(host string) {
		l.StopDaemon(host, "dacd", "TERM")
		l.StartDaemon(host, "dacd")
	}
	hosts := []string{"s1", "s2", "c1"}
	site{
		t: t, submit: "sbatch SCRIPT",
		run:   func(commands string) string { return l.Run("alice", "ctl", commands) },
		await: func(commands string) string { return l.Await("alice", "ctl", commands) },
	}.story(func() {
		programs := rig.Binaries(t)
		rig.Start(t, exec.Command("install", programs+"/dacd", programs+"/dacctl", l.Dir+"/bin")).Expect(0)
		restart("ctl")
		for _, host := range hosts {
			l.Await("root", "ctl", "grep protocol /var/log/dacd.log | grep -w "+host)
		}
		// The refused hosts still serve and mount the job's buffer.
		l.Run("root", "c1", "grep before /mnt/dac/*_job/global/out/result")
		for _, host := range hosts {
			restart(host)
		}
		l.Await("root", "ctl", `dacctl nodes --json | jq -e 'all(.hosts[]; .connected)'`)
	})
	l.Run("root", "ctl", "dacctl fsck; dacctl nodes drain s1; dacctl nodes drain s2") // that erases the spares
	for _, host := range hosts {
		l.Await("root", host, "! { "+rig.Footprint+"\n} | grep .")
	}
}
