package directive

import (
	"fmt"

	"dataaccelerator/internal/model"
)

func (p *parser) readSwap(a arguments) {
	if other := p.request.Swap; other != nil {
		p.refuse(a.line, "line %d has asked for swap already; keep one", other.Line)
		return
	}
	if len(a.bare) == 0 {
		p.refuse(a.line, "swap needs a size for each node, as in #DW swap 16GiB")
		return
	}
	text := a.bare[0]
	if text != "" && isDigit(text[len(text)-1]) {
		text += "GiB"
	}
	p.request.Swap = &model.Swap{Line: a.line, PerNode: p.size(a.line, "swap", text), Pool: a.values["pool"].text}
}

// leastDevice is far above the few pages that the kernel needs for swap.
const leastDevice = model.MiB

// NodeDevices divides a job's capacity for so many nodes. Without a size of their own, block
// devices take all that swap leaves, or half of it if the job has a file system too.
func NodeDevices(r model.Request, nodes int) (model.NodeDevices, error) {
	wanted := r.Swap != nil || r.Job.Has(model.Block)
	if !wanted || r.Job == nil {
		return model.NodeDevices{}, nil
	}
	devices := model.NodeDevices{Count: nodes}
	each := r.Job.Capacity / model.Size(nodes)
	if r.Swap != nil {
		devices.Swap = r.Swap.PerNode.RoundUp(leastDevice)
	}
	if r.Job.Has(model.Block) {
		room := max(each-devices.Swap, 0)
		if len(r.Job.Modes) > 1 {
			room /= 2
		}
		devices.Block = r.Job.BlockSize.RoundUp(leastDevice)
		if devices.Block == 0 {
			devices.Block = max(room-room%leastDevice, leastDevice)
		}
	}
	if devices.Size() > each {
		return devices, fmt.Errorf("swap and block devices of %s on each of %d nodes do not fit in capacity=%s; raise it, or ask for less",
			devices.Size(), nodes, spell(r.Job.Capacity))
	}
	return devices, nil
}
