package dacd

import (
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/app/daemon"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
)

// standaloneFlags are the settings of a daemon that reads no file.
type standaloneFlags struct {
	daemon.Standalone
	capacity, slurmUser string
}

func (s *standaloneFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.Dir, "standalone", "", "run every role, with the state and the pool under `DIR`; all flags but --config go with this one")
	flags.StringVar(&s.capacity, "capacity", "", "the pool's `SIZE` (default: as last time, or the free space)")
	flags.StringVar(&s.slurmUser, "slurm-user", "slurm", "the `USER` that slurmctld runs as, who may act for others")
	flags.DurationVar(&s.Hold, "hold", 96*time.Hour, "how long a buffer with unsaved output is kept")
	flags.StringVar(&s.HoldCommand, "hold-command", "", "the `PROGRAM` that tells an owner of a hold")
	flags.DurationVar(&s.StallLimit, "stall-limit", 10*time.Minute, "how long a copy may make no progress")
	flags.DurationVar(&s.LingerLimit, "linger-limit", 2*time.Minute, "how long stage-out waits for a job's processes; keep it above Slurm's KillWait")
	flags.DurationVar(&s.AbandonLimit, "abandon-limit", time.Minute, "how long a job outlives a killed dacctl run before it is saved")
	flags.DurationVar(&s.History, "history", 30*24*time.Hour, "how long released buffers and their reports are kept")
	flags.StringVar(&s.Status, "status", "", "serve the status page and metrics on the loopback `ADDRESS`, such as 127.0.0.1:7422")
	flags.DurationVar(&s.IdleExit, "idle-exit", 0, "exit after this long with nothing to do (default: never)")
}

func (s *standaloneFlags) run(command *cobra.Command) (err error) {
	if s.Dir == "" {
		return exit.Usagef("these flags need --standalone DIR; a host of a cluster takes its settings from --config FILE")
	}
	if command.Flags().Changed("config") {
		return exit.Usagef("--standalone reads no file; drop --config")
	}
	if min(s.Hold, s.History, s.StallLimit, s.LingerLimit, s.AbandonLimit) <= 0 {
		return exit.Usagef("the hold and the limits must be above zero, such as 90s or 96h")
	}
	if s.capacity != "" {
		s.Capacity, err = model.ParseSize(s.capacity)
		if err != nil {
			return exit.Usagef("--capacity: %w", err)
		}
		if s.Capacity < model.MiB {
			return exit.Usagef("--capacity: give 1MiB or more")
		}
	}
	uid, err := daemon.LookUpUID(s.slurmUser)
	if err == nil {
		s.Operators = []uint32{uid}
	} else if command.Flags().Changed("slurm-user") {
		return exit.Usagef("--slurm-user: %w; give SlurmUser from slurm.conf", err)
	}
	return s.Run(command.Context())
}
