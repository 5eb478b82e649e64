package conf

import (
	"strings"
	"testing"
	"time"
)

// Real Slurm reads these files in the lab, and in test/slurm.
func TestFilesFollowTheSite(t *testing.T) {
	site := Site{Plugin: DataWarp, Dacctl: "/opt/dac/dacctl", DefaultPool: "flash", StepLimit: 10 * time.Minute}
	files, err := site.Files()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"GetSysState=/opt/dac/dacctl\n", "DefaultPool=flash\n", "OtherTimeout=660\n"} {
		if !strings.Contains(files[1].Text, want) {
			t.Errorf("want %q in %+v", want, files[1])
		}
	}
	site.Plugin, site.StepLimit = Lua, 2*time.Minute
	files, err = site.Files()
	if err != nil || strings.Contains(files[1].Text, "OtherTimeout") || !strings.Contains(files[2].Text, `DACCTL = "/opt/dac/dacctl"`) {
		t.Errorf("%+v, %v", files, err)
	}
	for _, path := range []string{"dacctl", "/my programs/dacctl", `/a"b/dacctl`, "/a#b/dacctl"} {
		site.Dacctl = path
		if _, err := site.Files(); err == nil {
			t.Errorf("%s was accepted", path)
		}
	}
}
