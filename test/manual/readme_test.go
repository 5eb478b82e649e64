package manual_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/test/rig"
)

// standIns keep make test from running itself, and do without sudo, which would drop the lab's directory.
const standIns = `
make() { if [ "$1" = test ]; then command make --dry-run "$@"; else command make "$@"; fi; }
sudo() { "$@"; }
`

// shell runs a script at the top of the checkout, with a home of its own.
func shell(t *testing.T, home, script string, environment ...string) string {
	t.Helper()
	cmd := exec.Command("bash", "-ec", `eval "$(go env | grep -E '^GO(CACHE|MODCACHE|PATH|ENV)=' | sed 's/^/export /')"; HOME=$0`+standIns+script, home)
	cmd.Dir, cmd.Env = rig.Root(t), append(os.Environ(), append(environment, "XDG_STATE_HOME=", "DAC_SOCKET=", "MAKEFLAGS=")...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestTheREADMEsCommands(t *testing.T) {
	home, blocks := rig.Self().TempDir(t), codeBlocks("sh", manual(t)["README.md"])
	results := []string{"checksums match", " ./README.md", "8.0G"}
	if len(blocks) != len(results) {
		t.Fatalf("the README has %d blocks of commands; say here what each must print", len(blocks))
	}
	for i, block := range blocks {
		t.Run(results[i], func(t *testing.T) {
			var environment []string
			if strings.Contains(block, "daclab") {
				environment = append(environment, "DACLAB_DIR="+rig.NewLab(t).Dir)
			}
			if output := shell(t, home, block, environment...); !strings.Contains(output, results[i]) {
				t.Errorf("%s printed:\n%s", block, output)
			}
		})
	}
}

func TestTheREADMEsJob(t *testing.T) {
	home, d := rig.Self().TempDir(t), rig.StartStandalone(t, "--capacity", "20GiB")
	script := strings.ReplaceAll(codeBlocks("bash", manual(t)["README.md"])[0], "/home/user", home)
	if err := os.WriteFile(filepath.Join(home, "job.sh"), []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := shell(t, home, `cd; mkdir images; echo cat >images/a; echo 'mkdir $2; tr a-z A-Z <$1/a >$2/weights' >train; chmod +x train
		DAC_SOCKET=$SOCKET "$BIN/dacctl" run job.sh 2>log || cat log; cat model/*`, "SOCKET="+d.Socket, "BIN="+rig.Binaries(t)); got != "CAT\n" {
		t.Errorf("the results are %q", got)
	}
}
