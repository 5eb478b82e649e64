// Package all has the one list of services. dacctl links it, so no service may import a backend or be slow to initialise.
package all

import (
	"dataaccelerator/internal/service"
	"dataaccelerator/internal/service/cache"
	"dataaccelerator/internal/service/checkpoint"
	"dataaccelerator/internal/service/device"
	"dataaccelerator/internal/service/journal"
	"dataaccelerator/internal/service/object"
)

// Services lists every service, in the order in which they are set up. Only a test's init may add to it.
var Services = service.List{
	cache.Service{},
	device.Service{},
	object.Service{},
	checkpoint.Service{},
	journal.Service{},
}
