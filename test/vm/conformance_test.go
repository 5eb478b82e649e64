//go:build vm

package vm_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
	"dataaccelerator/test/guest"
)

var (
	inside = flag.String("inside", "", "run only the tests in guests that match this `pattern`, such as Suite/Growth or Story")
	record = flag.Bool("record", false, "rewrite the recordings that the backends' own tests replay")
)

// In a guest, these tell the test binary which backend to test, and whether it is a host's daemon.
const (
	backendVariable = "DAC_VM_BACKEND"
	hostVariable    = "DAC_VM_HOST"
	recordingPath   = "/tmp/recording.jsonl"
)

func playGuestRole(m *testing.M) {
	subject, inGuest := subjects[os.Getenv(backendVariable)]
	if host := os.Getenv(hostVariable); host != "" {
		panic(backendtest.ServeInGuest(subject, host, os.Getenv("DEVICE")))
	} else if inGuest {
		os.Exit(m.Run())
	}
}

// TestInside runs on the client, for TestConformance.
func TestInside(t *testing.T) {
	subject, inGuest := subjects[os.Getenv(backendVariable)]
	if !inGuest {
		t.Skip("TestConformance runs this in a guest")
	}
	t.Run("Suite", func(t *testing.T) { backendtest.RunInGuests(t, subject) })
	// Last, because it leaves a BeeGFS client that tries for ten minutes to deliver a page.
	t.Run("Story", func(t *testing.T) { tellStory(t, backendtest.InGuests(t, subject), subject.Name) })
}

// findDrives defines a function that turns a drive's number into its path, which can change at a boot.
const findDrives = `drive() { echo /dev/$(grep -l "^$(hostname)-$1 " /sys/block/nvme*/device/serial | cut -d/ -f4); }
`

// keepState mounts a drive at a directory, since a guest's root does not outlast a reboot.
func keepState(drive int, dir string) string {
	return findDrives + fmt.Sprintf("d=$(drive %d); blkid -p $d >/dev/null || mkfs.xfs -qK $d; mkdir -p %s; mount $d %[2]s\n", drive, dir)
}

func TestConformance(t *testing.T) {
	for _, name := range []string{"lustre", "beegfs"} {
		t.Run(name, func(t *testing.T) {
			needBackend(t, name)
			conform(t, name)
		})
	}
}

func conform(t *testing.T, name string) {
	network := guest.NewNetwork(t)
	servers := []*guest.Guest{network.Add("s1", 256*model.GiB, model.GiB), network.Add("s2", 256*model.GiB, model.GiB)}
	client := network.Add("c1", 4*model.GiB)
	startDaemon := func(g *guest.Guest) {
		script := fmt.Sprintf("export %s=%s %s=%s\n", backendVariable, name, hostVariable, g.Name)
		if g != client {
			script += keepState(1, backendtest.GuestDir) + "export DEVICE=$(drive 0)\n"
		}
		g.Run(script + "while true; do guest-agent || sleep 0.1; done >/dev/console 2>&1 &")
	}
	guest.Boot(append(servers, client)...)
	for _, g := range append(servers, client) {
		startDaemon(g)
	}
	client.Run(keepState(0, "/var/tmp") + "chmod 1777 /var/tmp") // this kernel's tmpfs has no user attributes
	client.Run(fmt.Sprintf("{ TMPDIR=/var/tmp %s=%s guest-agent -test.v -test.short -test.run 'TestInside/%s' && echo 0 >/tmp/status || echo 1 >/tmp/status; } >/tmp/output 2>&1 &",
		backendVariable, name, cmp.Or(*inside, ".")))
	status := ""
	for shown := 0; status == ""; time.Sleep(5 * time.Second) {
		for _, g := range servers {
			if g.Stopped() {
				g.PowerOff()
				guest.Boot(g)
				startDaemon(g)
			}
		}
		var output string
		status, output, _ = strings.Cut(client.Run("echo $(cat /tmp/status 2>/dev/null):; cat /tmp/output"), ":")
		fmt.Print(strings.ReplaceAll(output[shown:], "\n", "\n  c1| "))
		shown = len(output)
	}
	fmt.Println()
	if *record && strings.Contains(client.Run("cat /tmp/output"), "PASS: TestInside/Story") {
		path := filepath.Join("../../internal/backend", name, "testdata/recording.jsonl")
		backendtest.Must(t, os.WriteFile(path, []byte(client.Run("cat "+recordingPath)+"\n"), 0o644))
	}
	if status != "0" {
		t.Error("the tests in the guest failed")
	}
}
