//go:build vm

package vm_test

import (
	"strings"
	"testing"

	"dataaccelerator/test/guest"
)

// TestDevicesOverNVMeTCP also cuts the server's power while pages lie in the swap.
func TestDevicesOverNVMeTCP(t *testing.T) {
	s := newSite(t, 1, debianPools)
	s.server.Run(findDrives + "dacctl drives adopt s1 $(drive 0) $(drive 1) --pool flash")
	for _, token := range []string{"1", "2"} {
		call := s.job(token, "#DW jobdw pool=flash capacity=1GiB access_mode=striped,block block_size=32MiB", "#DW swap 64MiB")
		s.server.Run(call("setup") + call("data_in") + call("pre_run") + "dacctl show " + token + " | grep 'over NVMe/TCP'")
		block := "/mnt/dac/" + token + "_job_block"
		s.equal(s.node.Run("cat /sys/class/nvme/*/transport; grep -c dac-swap /proc/swaps; losetup"), "tcp\n1")
		s.node.Run(asAlice + "bash -ec 'head -c 32M /dev/zero | cmp - " + block + "; yes | head -c 32M >/tmp/blocks; dd if=/tmp/blocks of=" + block + " bs=1M oflag=direct'")
		s.node.Run("mkfifo /tmp/go" + token + "; " + asAlice + "pageout --wait 0<>/tmp/go" + token + " >/tmp/pages 2>&1 &")
		s.node.Await("grep 'went to the swap' /tmp/pages")
		stranger := `c=$(echo /sys/class/nvme/*); echo "transport=tcp,$(cut -d, -f1,2 $c/address),nqn=$(cat $c/subsysnqn),hostnqn=nqn.2026-12.invalid:other" >/dev/nvme-fabrics`
		if output, err := s.node.Try(stranger); err == nil || !strings.Contains(output, "Input/output error") {
			t.Errorf("another host's name gave %v: %s", err, output)
		}
		if token == "1" {
			s.server.PowerOff()
			guest.Boot(s.server)
			s.start(s.server, "")
		}
		s.node.Run("echo >/tmp/go" + token)
		s.node.Await("grep 'came back intact' /tmp/pages")
		s.node.Run("dd if=" + block + " bs=1M iflag=direct | cmp - /tmp/blocks")
		s.server.Run(call("post_run") + call("data_out") + call("teardown"))
		s.equal(s.node.Run("tail -n +2 /proc/swaps; ls -A /sys/class/nvme; ls -A /mnt/dac"), "")
		s.server.Await(`test -z "$(find /sys/kernel/config/nvmet -mindepth 2; losetup; ls -d /sys/block/nvme*/nvme*p* 2>/dev/null)"`)
	}
}
