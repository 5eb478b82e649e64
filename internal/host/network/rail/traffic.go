package rail

import (
	"fmt"
	"path/filepath"

	"dataaccelerator/internal/model"
)

// Traffic returns the kernel's counts for each rail.
func Traffic(rails []model.Rail) (all []model.Traffic) {
	const bytesPerMegabit = 125_000
	for _, r := range rails {
		read := func(name string) model.Size {
			return model.Size(max(readNumber(filepath.Join("/sys/class/net", r.Interface, name), 0), 0))
		}
		t := model.Traffic{
			Interface: r.Interface, Speed: read("speed") * bytesPerMegabit,
			Received: read("statistics/rx_bytes"), Sent: read("statistics/tx_bytes"),
		}
		// Those counters leave out RDMA. The InfiniBand port's include it, and count in words of four bytes.
		port := fmt.Sprintf("device/infiniband/*/ports/%d/counters", read("dev_port")+1)
		if found, _ := filepath.Glob(filepath.Join("/sys/class/net", r.Interface, port)); len(found) == 1 {
			t.Received = max(t.Received, 4*model.Size(readNumber(found[0]+"/port_rcv_data", 0)))
			t.Sent = max(t.Sent, 4*model.Size(readNumber(found[0]+"/port_xmit_data", 0)))
		}
		all = append(all, t)
	}
	return all
}
