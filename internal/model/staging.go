package model

import (
	"cmp"
	"io/fs"
	"slices"
	"strconv"
	"time"
)

// A Staging tells a storage server what to copy, and as whom.
type Staging struct {
	// Out is true for copies from the buffer to central storage.
	Out    bool    `json:"out,omitempty"`
	User   User    `json:"user"`
	Stages []Stage `json:"stages,omitempty"`
	// Services are prepared by a stage-in, run by RunServices, and finished by a stage-out.
	Services Services `json:"services,omitzero"`
	// Run names the job's run, as Buffer.UniqueName does.
	Run string `json:"run,omitempty"`
	// ArrayTask is the job's index in an array whose tasks run side by side. Otherwise it is empty.
	ArrayTask string `json:"array_task,omitempty"`
	// Address is where the mover serves a cache. Without one it serves only its own host.
	Address string `json:"address,omitempty"`
	// Objects means that the striped tree has been a bucket.
	Objects bool `json:"objects,omitempty"`
	// Live means that a job is using the destination, so files must appear there whole.
	Live bool `json:"live,omitempty"`
	// RescueTo, in place of Stages, asks for the whole buffer to be copied there.
	RescueTo string `json:"rescue_to,omitempty"`
	// Undo, in place of a copy, asks the cache to undo its unfinished write-backs. Out is
	// false, so that a host of an earlier release writes nothing back.
	Undo bool `json:"undo,omitempty"`
	// WantMark asks a stage-in for Transfer.Mark.
	WantMark bool `json:"want_mark,omitempty"`
	// Mark is the stage-in's. A failed stage-out uses it for Transfer.Unchanged.
	Mark time.Time `json:"mark,omitzero"`
	// WantLeftovers asks a stage-out for Transfer.Leftovers. Copied spares it what background copies have moved.
	WantLeftovers bool     `json:"want_leftovers,omitempty"`
	Copied        []Copied `json:"copied,omitempty"`
	// Notice, in place of a copy, asks for text to be appended to a file.
	Notice *Notice `json:"notice,omitempty"`
	// SpareAfter protects a later run's output: a destination file written
	// after this time is left alone, and counts as a failure.
	SpareAfter time.Time `json:"spare_after,omitzero"`
	// PossibleLoss, if set, says why the buffer may lack some writes. Its files must then replace no others.
	PossibleLoss string `json:"possible_loss,omitempty"`
	// Umask is the job's, if that is known.
	Umask *fs.FileMode `json:"umask,omitempty"`
	// Verify has the data read back. Rate, unless zero, limits it until a PeerMessage says otherwise.
	Verify bool `json:"verify,omitempty"`
	Rate   Size `json:"rate,omitempty"`
	// Helpers counts the other hosts that can take shares.
	Helpers int `json:"helpers,omitempty"`
}

// Copied says that what a path in the striped tree held until some time is on central storage too.
type Copied struct {
	Path  string    `json:"path"`
	Until time.Time `json:"until"`
}

// Copies reports whether the action is the mover's.
func (a Action) Copies() bool {
	return a == StageIn || a == StageOut || a == Rescue || a == RunMove || a == RunServices
}

// Helpers lists the hosts that can share the mover's work: the other servers of the buffers that it copies.
func (b *Buffer) Helpers() []string {
	return slices.DeleteFunc(append(b.Volume.Hosts(), b.Borrowed...), func(host string) bool { return host == b.Mover })
}

func verified(stages []Stage) bool {
	return slices.ContainsFunc(stages, func(s Stage) bool { return s.Verify })
}

// Staging says what an action copies. Only RunMove has a move's number.
func (b *Buffer) Staging(action Action, move int) Staging {
	s := Staging{User: b.Owner, Services: b.Services(), Run: b.UniqueName(), Verify: verified(b.StagesOut()), Umask: b.Umask}
	if task := b.Slurm.Task; task != nil && !b.Slurm.InTurn {
		s.ArrayTask = strconv.FormatUint(uint64(*task), 10)
	}
	switch action {
	case StageIn:
		s.Stages, s.Verify = b.Request.StageIn, verified(b.Request.StageIn)
		s.WantMark = b.Volume != nil && s.Services.Cache == nil
	case StageOut:
		if b.undoing() {
			s.Undo, s.Services, s.PossibleLoss = true, Services{Cache: s.Services.Cache}, b.Loss()
			break
		}
		s.Out, s.Stages, s.Objects = true, b.StagesOut(), b.Request.Job.Has(Object)
		s.PossibleLoss, s.WantLeftovers, s.Copied = b.incomplete(), b.mayHaveLeftovers(), b.copied()
		if in := b.Steps[StageIn]; in != nil && in.Transfer != nil {
			s.Mark = in.Transfer.Mark
		}
		if out := b.Steps[StageOut]; out != nil && out.Started.After(b.Ended) {
			s.SpareAfter = b.Ended
		}
	case Rescue:
		s.Out, s.RescueTo, s.PossibleLoss = true, b.Want.RescueTo, b.Loss()
	case RunMove:
		m := b.FindMove(move)
		s.Out, s.Stages, s.Services, s.Verify, s.Live, s.Umask = m.Out, []Stage{m.Stage}, Services{}, m.Stage.Verify, true, cmp.Or(m.Umask, b.Umask)
		if m.Out {
			s.PossibleLoss = b.Loss()
		}
	case RunServices:
		s.PossibleLoss = b.Loss()
	default:
		return Staging{}
	}
	return s
}
