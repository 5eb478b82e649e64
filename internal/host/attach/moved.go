package attach

import (
	"dataaccelerator/internal/service"
	"dataaccelerator/internal/service/device"
)

// ErrSwapping and Swaps stay until their callers have switched.
var (
	ErrSwapping = service.ErrInUse
	Swaps       = device.Swaps
)
