package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

const (
	// QueueLimit is how long one listing of Slurm's queue is waited for.
	QueueLimit = 20 * time.Second
	// longestListingRest bounds the time that setups leave to slurmctld between two listings.
	longestListingRest = 3 * time.Second
)

// followSlurm ends the jobs that squeue has left out twice. That squeue may be another
// cluster's, so it must be of the cluster that set the job up, or have listed the job before.
func (c *Controller) followSlurm() {
	var failed bool
	for wait.Sleep(c.life, c.QueuePeriod); c.life.Err() == nil; wait.Sleep(c.life, c.QueuePeriod) {
		listing, err := c.ListQueue(c.life)
		if err != nil && !failed && c.life.Err() == nil {
			slog.Warn("cannot ask Slurm for its jobs, so a buffer that it forgets will stay", "error", err)
		}
		failed = err != nil
		c.Handle(listing)
	}
}

// ListQueue divides the jobs that await Slurm by whether it knows them.
func (c *Controller) ListQueue(ctx context.Context) (listing state.QueueListed, _ error) {
	// They are read before Slurm is asked, so that none is newer than the answer.
	jobs := slices.DeleteFunc(Read(c, (*state.Core).Buffers), func(b *model.Buffer) bool { return !state.AwaitsSlurm(b) })
	if len(jobs) == 0 {
		return listing, nil
	}
	source, known, err := c.AskSlurm(ctx)
	if err != nil {
		return listing, err
	}
	listing.Source = source
	for _, b := range jobs {
		if known[b.Name] {
			listing.Listed = append(listing.Listed, b.ID)
		} else {
			listing.Unlisted = append(listing.Unlisted, b.ID)
		}
	}
	return listing, nil
}

// AskSlurm takes the first answer in order of name, so that it is usually the same host's.
func (c *Controller) AskSlurm(ctx context.Context) (state.QueueSource, map[string]bool, error) {
	hosts, cluster := Read(c, (*state.Core).AdminHosts), Read(c, (*state.Core).SlurmCluster)
	failure := errors.New("no admin host is connected")
	for _, host := range hosts {
		answer, err := c.Ask(ctx, host, protocol.HostRequest{Queue: true})
		if answer.Queue == nil {
			failure = fmt.Errorf("on %s: %s", host, answer.Error)
			if err != nil {
				failure = err
			}
			continue
		}
		if theirs := answer.Queue.Cluster; theirs != "" && cluster != "" && theirs != cluster {
			failure = fmt.Errorf("on %s, squeue shows the cluster %s, and not %s; set SLURM_CONF for dacd", host, theirs, cluster)
			continue
		}
		known := map[string]bool{}
		for _, id := range answer.Queue.Jobs {
			known[id] = true
		}
		return state.QueueSource{Host: host, Cluster: answer.Queue.Cluster}, known, nil
	}
	return state.QueueSource{}, nil, failure
}

func runsUnderSlurm(b *model.Buffer) bool { return b.Phase == model.Running && b.Slurm.Cluster != "" }

// An endedListing is the latest answer of endedInSlurm.
type endedListing struct {
	sync.Mutex
	started, next time.Time
	jobs          map[uint32]bool
}

// endedInSlurm returns the jobs that are running by our records, but not by Slurm's.
// Slurm sets up many jobs at once, and sends its whole queue each time, so callers share a listing.
func (c *Controller) endedInSlurm() map[uint32]bool {
	asked, l := time.Now(), &c.ended
	l.Lock()
	defer l.Unlock()
	if l.started.After(asked) {
		return l.jobs
	}
	wait.Sleep(c.life, time.Until(l.next))
	l.started, l.jobs = time.Now(), map[uint32]bool{}
	var running []uint32
	for _, b := range Read(c, (*state.Core).Buffers) {
		if runsUnderSlurm(b) {
			id, _ := state.JobID(b)
			running = append(running, id)
		}
	}
	if len(running) == 0 {
		return l.jobs
	}
	ctx, cancel := context.WithTimeout(c.life, QueueLimit)
	defer cancel()
	jobs, err := c.askAboutChains(ctx, protocol.ChainRequest{Jobs: running})
	if err != nil {
		slog.Warn("cannot ask Slurm whether the jobs that write a job's input have ended", "error", err)
	}
	for _, j := range jobs {
		l.jobs[j.ID] = !j.Running() && slices.Contains(running, j.ID) // an array's id lists its pending tasks too
	}
	l.next = time.Now().Add(min(3*time.Since(l.started), longestListingRest))
	return l.jobs
}

// independent is true of two tasks of one array. They often share a directory, and one's hold
// must not stop the rest. Tasks that run in turn are a chain, though.
func independent(b, other *model.Buffer) bool {
	return b.Slurm.Group != 0 && b.Slurm.Group == other.Slurm.Group && b.Name != other.Name && !b.Slurm.InTurn
}
