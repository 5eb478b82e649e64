//go:build upgrade

package upgrade_test

import (
	"strings"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/test/rig"
)

func TestStandalone(t *testing.T) {
	need.Program(t, "jq", "jq")
	d, user := rig.NewStandalone(t), rig.Ordinary(t)
	d.Programs = buildRelease(t)
	d.Start()
	home := user.TempDir(t)
	shell := func(commands string) *rig.Process {
		cmd := user.Command("/bin/bash", "-ec", commands)
		cmd.Dir, cmd.Env = home, []string{"PATH=" + d.Programs + ":/usr/bin:/bin", api.SocketVariable + "=" + d.Socket}
		return rig.Start(t, cmd)
	}
	s := site{t: t, submit: "dacctl run SCRIPT >SCRIPT.log 2>&1 &"}
	s.run = func(commands string) string { return strings.TrimSpace(shell(commands).Expect(0).Stdout) }
	s.await = func(commands string) string {
		var result rig.Result
		rig.Eventually(t, commands, func() bool {
			result = shell(commands).Wait()
			return result.Status == 0
		})
		return strings.TrimSpace(result.Stdout)
	}
	s.story(func() {
		d.Stop()
		d.Programs = rig.Binaries(t)
		d.Start()
	})
}
