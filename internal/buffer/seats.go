package buffer

import "fmt"

// Seats are a job's raw devices: for each node, its swap and then its block device.
type Seats struct {
	Count int  `json:"count"`
	Swap  Size `json:"swap_bytes,omitempty"`
	Block Size `json:"block_bytes,omitempty"`
	// PerSlice is how many lie on each of Volume.Raw. Zero means that they are files in the volume.
	PerSlice int `json:"per_slice,omitempty"`
}

// Size is that of one seat.
func (s Seats) Size() Size { return s.Swap + s.Block }

// SliceSize returns the size of the raw slices that hold whole seats in whole grains, and how many seats each holds.
func (s Seats) SliceSize(grain Size) (size Size, perSlice int) {
	size = s.Size().RoundUp(grain)
	return size, int(size / s.Size())
}

// Slices returns how many raw slices the seats take.
func (s Seats) Slices() int {
	if s.PerSlice == 0 {
		return 0
	}
	return (s.Count + s.PerSlice - 1) / s.PerSlice
}

// A Seat tells one node how to reach its devices.
type Seat struct {
	Swap  Size `json:"swap_bytes,omitempty"`
	Block Size `json:"block_bytes,omitempty"`
	// Address and Port are those of the NVMe/TCP target, if there is one. Key names the seat there.
	Address string `json:"address,omitempty"`
	Port    int    `json:"port,omitempty"`
	Key     string `json:"key,omitempty"`
}

// Seat returns the seat of the job's node with this index, given a volume with its secret and addresses.
func (v Volume) Seat(index int) Seat {
	seat := Seat{Swap: v.Seats.Swap, Block: v.Seats.Block}
	if v.Seats.PerSlice > 0 && index/v.Seats.PerSlice < len(v.Raw) {
		s := v.Raw[index/v.Seats.PerSlice]
		seat.Address, seat.Port, seat.Key = s.Address, s.Port, v.KeyFor(Access(fmt.Sprint("seat ", index)))
	}
	return seat
}
