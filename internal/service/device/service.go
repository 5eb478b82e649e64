// Package device gives each of a job's nodes its swap and its raw block device.
// Placement reserves their room, as model.NodeDevices.
package device

import (
	"encoding/json"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service"
)

// blockName is that of the block device's node, and of the link to it beside the job's mount point.
const blockName = "block"

// Service is what a #DW swap line or access_mode=block asks for.
type Service struct{}

var _ interface {
	service.Exporter
	service.NodePlanner
	service.Attacher
} = Service{}

// Name implements service.Service.
func (Service) Name() string { return "device" }

// Uses implements service.Service.
func (Service) Uses(r model.Request) []model.ServiceUse {
	wanted := r.Swap != nil || r.Job.Has(model.Block)
	if !wanted || r.Job == nil {
		return nil
	}
	return []model.ServiceUse{{Line: r.Job.Line}}
}

// Environment implements service.Exporter.
func (Service) Environment(mountRoot, token string, r model.Request) []string {
	if !r.Job.Has(model.Block) {
		return nil
	}
	return []string{"DW_JOB_BLOCK=" + model.Beside(mountRoot, token, blockName)}
}

// NodeSettings tells a node where its own devices lie, and of no other's.
func (Service) NodeSettings(v protocol.Volume, index int) json.RawMessage {
	return service.Encode(v.NodeDevice(index))
}
