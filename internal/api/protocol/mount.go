package protocol

import "dataaccelerator/internal/model"

// A MountTask gives a job its attachments on one node.
type MountTask struct {
	Job
	Attachments Attachments `json:"attachments,omitempty"`
	// Gauge asks this node, of all the job's, how full the buffer is.
	Gauge bool `json:"gauge,omitempty"`
	// Private asks for the node's private directory.
	Private bool   `json:"private,omitempty"`
	Extras  Extras `json:"extras,omitzero"`
}

// An Attachment is one of the things that a job has attached.
type Attachment struct {
	// Name is a persistent buffer's. The job's own buffer has none.
	Name   string `json:"name,omitempty"`
	Volume Volume `json:"volume"`
}

// Attachments are in the order in which they are attached.
type Attachments []Attachment

// Own returns the job's own volume, which is zero if it has none.
func (all Attachments) Own() Volume {
	for _, a := range all {
		if a.Name == "" {
			return a.Volume
		}
	}
	return Volume{}
}

// Extras is what a node gives a job beside its mounts.
type Extras struct {
	Cache      *model.Cache      `json:"cache,omitempty"`
	NodeDevice *model.NodeDevice `json:"seat,omitempty"`
	// Objects asks for an S3 gateway.
	Objects bool `json:"objects,omitempty"`
}
