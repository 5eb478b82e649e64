package state

import (
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/scheduler"
	"dataaccelerator/internal/service"
)

// Settings are the site's choices.
type Settings struct {
	// Pools has the default pool first.
	Pools []Pool
	// Services lists what a job can ask for beside its buffer.
	Services service.List
	// Schedulers own the jobs' tokens.
	Schedulers scheduler.List
	// Site is sent to every host, with its Servers filled in.
	Site protocol.Site
	// OnlyHost, in standalone mode, is the host that every node name means.
	OnlyHost string
	// Operators may act for other users, beside root.
	Operators []uint32
	// Managers has an entry for each backend whose volumes need one, by the backend's name.
	Managers map[string]Manager
	// Hold is how long an unsaved buffer is kept.
	Hold time.Duration
	// History, if set, replaces the time that released buffers stay on record.
	History time.Duration
	// HistorySize, if set, replaces the bound on the bytes of their records.
	HistorySize model.Size
	// StepLimit bounds making, growing, attaching and detaching a buffer.
	// A detach has Site.LingerLimit on top.
	StepLimit time.Duration
	// AbsenceLimit is how long a step waits for a host that is not connected.
	AbsenceLimit time.Duration
	// AbandonLimit is how long a job without Slurm outlives its dacctl.
	AbandonLimit time.Duration
	// Bandwidth, if set, is the bytes a second of all copies together.
	Bandwidth model.Size
	// LoopSwap allows swap on a file in a buffer.
	LoopSwap bool
	// RsyncSlashes copies a directory itself, not its contents, unless its source ends in a slash.
	RsyncSlashes bool
	// UnpackDatasets is for hosts that can mount nothing.
	UnpackDatasets bool
	// UnusedDatasetLimit, if set, bounds the room of all unused data sets. It is for a pool that never seems full.
	UnusedDatasetLimit model.Size
	// Verify has every copy read back.
	Verify bool
	// Self is this controller's host. Term numbers its time as the leader, if there are standby controllers.
	Self string
	Term int64
	// RandomText returns 26 letters and digits that cannot be guessed, for identities and secrets.
	RandomText func() string
}
