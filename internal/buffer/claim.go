package buffer

import (
	"slices"
	"time"
)

// A Claim is a server's own note that it holds slices of a buffer. It lasts from
// before they are formatted until they are erased, whatever the records say.
type Claim struct {
	Name       string `json:"name"`
	Persistent bool   `json:"persistent,omitempty"`
	Volume     Volume `json:"volume"`
}

// On returns the part of c that lies on a host, without its secret.
func (c Claim) On(host string) Claim {
	elsewhere := func(s Slice) bool { return s.Host != host }
	v := &c.Volume
	v.Slices, v.Raw = slices.DeleteFunc(slices.Clone(v.Slices), elsewhere), slices.DeleteFunc(slices.Clone(v.Raw), elsewhere)
	v.Capacity, v.Secret = Usable(v.Slices), ""
	return c
}

// Stored returns v without what is set only in orders.
func (v Volume) Stored() Volume {
	v.Slices, v.Raw, v.Peers, v.Damaged, v.Access, v.Key = slices.Clone(v.Slices), slices.Clone(v.Raw), nil, false, "", ""
	for _, all := range [][]Slice{v.Slices, v.Raw} {
		for i := range all {
			all[i].Address, all[i].NUMA, all[i].Failed = "", nil, false
		}
	}
	if v.Manager != nil {
		v.Manager = new(*v.Manager)
		v.Manager.NIDs = nil
	}
	return v
}

// SamePlace reports whether two slices start at one byte of one drive.
func (s Slice) SamePlace(other Slice) bool { return s.Drive == other.Drive && s.Offset == other.Offset }

// Lacks returns those of some slices that are not v's.
func (v *Volume) Lacks(some []Slice) []Slice {
	own := v.All()
	return slices.DeleteFunc(slices.Clone(some), func(s Slice) bool { return slices.ContainsFunc(own, s.SamePlace) })
}

// Collides reports whether two slices share a byte or a partition's number.
func (s Slice) Collides(other Slice) bool {
	last := func(s Slice) int { return s.Number + len(s.Partitions()) - 1 }
	return s.Drive != "" && s.Drive == other.Drive &&
		(s.Offset < other.Offset+other.Length && other.Offset < s.Offset+s.Length || s.Number <= last(other) && other.Number <= last(s))
}

const recovered = "its record was lost, and with it the stage_out lines; rescue or discard it"

// Recover makes a record for a claim that has none. A job's is held, since nobody knows what it has saved.
func Recover(c Claim, now time.Time, hold time.Duration) *Buffer {
	v := &c.Volume
	b := &Buffer{
		ID: v.ID, Name: c.Name, Owner: v.Owner, Pool: v.Pool, Capacity: v.Total(), Created: now, Phase: Ready,
		Volume: v, Seats: v.Seats, Mover: v.Slices[0].Host,
		Steps: map[Action]*Step{Create: {Attempt: 1, Started: now, Ended: now}},
	}
	if c.Persistent {
		b.Persistent, b.Unannounced, b.Service = true, true, v.Manages
		return b
	}
	b.Recovered, b.Reason = true, recovered
	b.Hold(now, hold)
	return b
}

// Restore readies a record from a backup for all that may have happened since,
// and reports whether it is worth keeping.
func (b *Buffer) Restore(taken time.Time) bool {
	b.Steps[Grow].interrupt(taken)
	if b.Phase == Creating || !b.Ran() && b.Volume != nil && b.Live() {
		b.Restored, b.Ended = true, taken
	}
	if b.Phase == Running && b.Volume != nil {
		b.Restored, b.Doubt = true, "its record is from a backup, and lacks the copies that the job has asked for since"
	}
	// These may have been given other slices since, which their servers will report.
	return b.Phase != Queued && !b.Replacing
}

// Suspect has a retry or rescue of a held buffer look for its job's processes on these nodes first.
func (b *Buffer) Suspect(nodes []string, now time.Time) {
	if len(nodes) > 0 && b.Phase == Held {
		b.Steps[Detach] = &Step{Attempt: 1, Started: now, Ended: now, Lingering: slices.Sorted(slices.Values(nodes))}
	}
}

func (b *Buffer) holdRestored(now time.Time, hold time.Duration) {
	b.interrupt(now)
	b.Reason = "its record is from a backup that predates the job's start, so it may hold results; retry, rescue or discard it"
	b.Hold(now, hold)
}

// ServerRestarted notes that a host has lost what it was sent after a time, and reports whether that bears on b.
func (b *Buffer) ServerRestarted(host string, flushed, now time.Time) bool {
	if b.Volume == nil || !slices.ContainsFunc(b.Volume.Slices, func(s Slice) bool { return s.Host == host }) {
		return false
	}
	loss := host + " restarted, and may have lost its last writes"
	switch in := b.Steps[StageIn]; b.Phase {
	case StagingIn, Staged, Attaching:
		hasInput := len(b.Request.StageIn) > 0 || b.Services().Any()
		if !hasInput || in.Over() && in.Ended.Before(flushed) {
			return false
		}
		b.interrupt(now)
		b.Phase, b.Reason, b.Doubt = Failed, loss+", which were the job's input; start the job again", loss
		return true
	case Running, Detaching, Finished, StagingOut, Unsaved:
		if b.Ran() && b.Doubt == "" {
			b.Doubt = loss
			return true
		}
	default:
	}
	return false
}
