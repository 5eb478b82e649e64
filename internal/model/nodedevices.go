package model

// NodeDevices are a job's raw devices: for each node, its swap and then its block device.
type NodeDevices struct {
	Count int  `json:"count"`
	Swap  Size `json:"swap_bytes,omitempty"`
	Block Size `json:"block_bytes,omitempty"`
	// PerSlice is how many nodes' devices lie on each of Volume.Raw. Zero means that they are files in the volume.
	PerSlice int `json:"per_slice,omitempty"`
}

// Size is that of one node's devices together.
func (s NodeDevices) Size() Size { return s.Swap + s.Block }

// SliceSize returns the size of the raw slices that hold whole nodes' devices in whole grains, and how many nodes each serves.
func (s NodeDevices) SliceSize(grain Size) (size Size, perSlice int) {
	size = s.Size().RoundUp(grain)
	return size, int(size / s.Size())
}

// Slices returns how many raw slices the devices take.
func (s NodeDevices) Slices() int {
	if s.PerSlice == 0 {
		return 0
	}
	return (s.Count + s.PerSlice - 1) / s.PerSlice
}

// A NodeDevice tells one node how to reach its devices.
type NodeDevice struct {
	Swap  Size `json:"swap_bytes,omitempty"`
	Block Size `json:"block_bytes,omitempty"`
	// Address and Port are those of the NVMe/TCP target, if there is one. Key names the node's devices there.
	Address string `json:"address,omitempty"`
	Port    int    `json:"port,omitempty"`
	Key     string `json:"key,omitempty"`
}
