// Package all is the one list of schedulers. The controller and the hosts' agents both read it.
package all

import (
	"dataaccelerator/internal/scheduler"
	"dataaccelerator/internal/scheduler/local"
	"dataaccelerator/internal/scheduler/slurm"
)

// Schedulers must not change once a controller or an agent has started.
var Schedulers = scheduler.List{
	slurm.Scheduler{},
	local.Scheduler{},
}
