package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/test/sim"
)

const (
	roomNodes  = 2000
	wideNodes  = 10_000
	jobsAtOnce = 750
)

// inRoom keeps etcd on the disk, and the simulated hosts' files in memory.
func inRoom(ctx context.Context, s settings, spec sim.Spec, work func(*sim.Room) ([]result, error)) (_ []result, err error) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	spec.Servers, spec.Drives = 24, 12
	spec.MountDelay = 200 * time.Millisecond
	for dir, parent := range map[*string]string{&spec.StateDir: s.to, &spec.HostsDir: s.from} {
		*dir, err = os.MkdirTemp(parent, "room")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(*dir)
	}
	room, err := sim.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	defer room.Close()
	results, err := work(room)
	return results, errors.Join(err, wait.Retry(ctx, 10*time.Second, func() error {
		if leaks := room.Leaks(); len(leaks) > 0 {
			return fmt.Errorf("%d things have leaked, such as %s", len(leaks), leaks[0])
		}
		return nil
	}))
}

func scaleSuite(ctx context.Context, s settings) (all []result, err error) {
	if s.wants("pre_run-2000") || s.wants("many-jobs") {
		all, err = inRoom(ctx, s, sim.Spec{Nodes: roomNodes}, func(room *sim.Room) (results []result, err error) {
			if s.wants("pre_run-2000") {
				results, err = widePreRun(ctx, s, room, "pre_run-2000", 10)
			}
			if err != nil || !s.wants("many-jobs") {
				return results, err
			}
			more, err := manyJobs(ctx, s, room)
			return append(results, more...), err
		})
	}
	if err != nil || !s.wants("pre_run") {
		return all, err
	}
	// With files and links, this would measure one kernel doing the work of 10,000.
	wide, err := inRoom(ctx, s, sim.Spec{Nodes: wideNodes, NodesInMemory: true}, func(room *sim.Room) ([]result, error) {
		return widePreRun(ctx, s, room, "pre_run", 3)
	})
	return append(all, wide...), err
}

var lastToken atomic.Int64

func newSimJob(room *sim.Room, capacity string, nodes []string) sim.Job {
	return sim.Job{
		Room: room, Token: fmt.Sprint(lastToken.Add(1)), UID: uint32(os.Geteuid()),
		Directives: []string{"#DW jobdw capacity=" + capacity}, Nodes: nodes,
	}
}

// widePreRun compares pre_run on all of a room's nodes with pre_run on one.
func widePreRun(ctx context.Context, s settings, room *sim.Room, workload string, target float64) ([]result, error) {
	preRun := func(nodes int) trial {
		return trial{fmt.Sprint(nodes, " nodes"), func(int) (float64, error) {
			j := newSimJob(room, "100TiB", sim.Names("c", nodes)) // on every drive
			if err := j.Do(ctx, "setup", "data_in"); err != nil {
				return 0, err
			}
			started := time.Now()
			err := j.Do(ctx, "pre_run")
			return time.Since(started).Seconds(), errors.Join(err, j.Do(ctx, sim.Calls[3:]...))
		}}
	}
	results, err := compare(workload, "s", s.runs, preRun(1), preRun(room.Nodes))
	if err == nil {
		results[1].atMost(target, results[1].Ratio, "time over that of one node")
	}
	return results, err
}

func manyJobs(ctx context.Context, s settings, room *sim.Room) ([]result, error) {
	nodes := sim.Names("c", room.Nodes)
	jobs := func(count int) trial {
		return trial{fmt.Sprint(count, " jobs"), func(int) (float64, error) {
			var running errgroup.Group
			running.SetLimit(jobsAtOnce)
			started := time.Now()
			for i := range count {
				first := 2 * i % room.Nodes
				running.Go(func() error {
					return newSimJob(room, fmt.Sprint(16*(1+i%8), "GiB"), nodes[first:first+2]).Do(ctx, sim.Calls...)
				})
			}
			err := running.Wait()
			return time.Since(started).Seconds() * 1000 / float64(count), err
		}}
	}
	results, err := compare("many-jobs", "ms/job", s.labRuns, jobs(jobsAtOnce), jobs(10*jobsAtOnce))
	if err == nil {
		results[1].atMost(2, results[1].Ratio, "time for each job over that of 750; none failed or leaked")
	}
	return results, err
}
