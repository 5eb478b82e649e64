package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/account"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/daemon"
	"dataaccelerator/internal/version"
)

func rootCommand() *cobra.Command {
	var s daemon.Standalone
	var capacity, slurmUser string
	command := &cobra.Command{
		Use:   "dacd --standalone DIR",
		Short: "Make, stage and erase burst buffers",
		Long: "dacd makes, stages and erases burst buffers. It stays in the foreground, and\n" +
			"carries on where it stopped. As root it serves every user, otherwise only its own.",
		Example: "  dacd --standalone /scratch/dac --capacity 500GiB &\n" +
			"  DAC_SOCKET=/scratch/dac/dacd.sock dacctl run job.sh",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError{fmt.Errorf("unexpected argument %q", args[0])}
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if s.Dir == "" {
				return usageError{errors.New("give --standalone DIR")}
			}
			if min(s.Hold, s.StallLimit, s.LingerLimit, s.AbandonLimit) <= 0 {
				return usageError{errors.New("the hold and the limits must be above zero, such as 90s or 96h")}
			}
			if capacity != "" {
				if s.Capacity, err = buffer.ParseSize(capacity); err != nil {
					return usageError{fmt.Errorf("--capacity: %w", err)}
				}
				if s.Capacity < buffer.MiB {
					return usageError{errors.New("--capacity: give 1MiB or more")}
				}
			}
			uid, err := lookUpUID(slurmUser)
			if err == nil {
				s.Operators = []uint32{uid}
			} else if command.Flags().Changed("slurm-user") {
				return usageError{fmt.Errorf("--slurm-user: %w; give SlurmUser from slurm.conf", err)}
			}
			return s.Run(command.Context())
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	flags := command.Flags()
	flags.StringVar(&s.Dir, "standalone", "", "run every role, with the state and the pool under `DIR`")
	flags.StringVar(&capacity, "capacity", "", "the pool's `SIZE` (default: as last time, or the free space)")
	flags.StringVar(&slurmUser, "slurm-user", "slurm", "the `USER` that slurmctld runs as, who may act for others")
	flags.DurationVar(&s.Hold, "hold", 96*time.Hour, "how long a buffer with unsaved output is kept")
	flags.StringVar(&s.HoldCommand, "hold-command", "", "the `PROGRAM` that tells an owner of a hold")
	flags.DurationVar(&s.StallLimit, "stall-limit", 10*time.Minute, "how long a copy may make no progress")
	flags.DurationVar(&s.LingerLimit, "linger-limit", 2*time.Minute, "how long stage-out waits for a job's processes; keep it above Slurm's KillWait")
	flags.DurationVar(&s.AbandonLimit, "abandon-limit", time.Minute, "how long a job outlives a killed dacctl run before it is saved")
	flags.DurationVar(&s.IdleExit, "idle-exit", 0, "exit after this long with nothing to do (default: never)")
	return command
}

func lookUpUID(user string) (uint32, error) {
	if uid, err := strconv.ParseUint(user, 10, 32); err == nil {
		return uint32(uid), nil
	}
	found, err := account.LookupName(user)
	return found.UID, err
}
