package network_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/rig"
)

func TestABackupMakesANewController(t *testing.T) {
	c := newCluster(t, 7007, "")
	c.join("s1", model.StorageRole)
	c.join("slurm", model.AdminRole)
	backup := filepath.Join(c.dir, "backup")
	c.dacctl(rig.Self(), "ctl", "create", "kept", "1MiB").Expect(0)
	c.dacctl(rig.Self(), "slurm", "backup", backup).Expect(1, "root on a controller")
	c.dacctl(rig.Self(), "ctl", "backup", backup).Expect(0, "keep it secret")
	stop(c.controller)

	whole, err := os.ReadFile(backup)
	c.must(err)
	for text, want := range map[string]string{
		string(whole[:len(whole)/2]): "nothing was changed", "{}": "did not write it",
		strings.Replace(string(whole), `{"version":1,"taken"`, `{"version":2,"taken"`, 1): "format 2",
	} {
		c.must(os.WriteFile(backup+".bad", []byte(text), 0o600))
		c.dacd("ctl+new", "restore", backup+".bad").Expect(1, want)
	}
	c.dacd("ctl+new", "restore", backup).Expect(0)
	c.serve("ctl+new")
	c.must(errorOf(call(c, "slurm", api.Grow, api.GrowRequest{Name: "kept", Capacity: 2 * model.MiB})))
	c.dacctl(rig.Self(), "slurm", "audit").Expect(0, "create", "backup", "restore", "grow")
}
