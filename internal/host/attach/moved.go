package attach

import (
	"dataaccelerator/internal/service/device"
)

// Swaps stays until its caller has switched.
var (
	Swaps = device.Swaps
)
