package rail

import (
	"path/filepath"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
)

// Traffic returns the kernel's counts for each rail. RDMA passes them by.
func Traffic(rails []buffer.Rail) (all []api.Traffic) {
	const bytesPerMegabit = 125_000
	for _, r := range rails {
		read := func(name string) buffer.Size {
			return buffer.Size(max(readNumber(filepath.Join("/sys/class/net", r.Interface, name), 0), 0))
		}
		all = append(all, api.Traffic{
			Interface: r.Interface, Received: read("statistics/rx_bytes"), Sent: read("statistics/tx_bytes"), Speed: read("speed") * bytesPerMegabit,
		})
	}
	return all
}
