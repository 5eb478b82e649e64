package dacctl

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
)

func newDrivesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drives",
		Short: "List the servers' drives, or adopt, drain or remove one",
		Long: `List the adopted drives, and the other devices that the servers find.
This needs root, on a host with the admin role.

A drive's NAME is its id, or HOST:PATH.`,
		Example: `  dacctl drives
  dacctl drives adopt s1 /dev/nvme0n1 /dev/nvme1n1
  dacctl drives drain s1:/dev/nvme0n1`,
		Args: noOperands,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := call(cmd.Context(), clusterDaemon(), api.ListDrives, api.Empty{})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), list)
		}
		return driveTable(list.Drives).print(cmd.OutOrStdout())
	}
	cmd.AddCommand(newAdoptCommand())
	addChanges(cmd, api.ChangeDrive, "s1:/dev/nvme0n1",
		change{api.Drain, "Keep new buffers off a drive", "Keep new buffers off a drive. Those already there carry on.", "takes no new buffers"},
		change{api.Undrain, "Let a drive take buffers again", "Let a drained drive take new buffers again.", "takes buffers again"},
		change{api.Remove, "Take a drive out of its pool", `Take a drive out of its pool, and wipe its label.
A drive that has buffers is refused: drain it, and wait for them to end.`, "is removed"},
	)
	return cmd
}

func driveTable(drives []api.DriveStatus) *table {
	t := &table{{"HOST", "PATH", "ID", "STATE", "POOL", "SIZE", "FREE", "BUFFERS", "NUMA", "WEAR", "SERIAL", "NOTE"}}
	for _, d := range drives {
		var free, buffers, numa, wear, note string
		if d.Pool != "" {
			free, buffers = d.Free.String(), strconv.Itoa(len(d.Buffers))
			note = cmp.Or(d.Fault, d.Warning)
			if note == "" && d.MediaErrors > 0 {
				note = fmt.Sprint(d.MediaErrors, " media errors")
			}
		} else {
			note = d.Obstacle
		}
		if d.NUMA >= 0 {
			numa = strconv.Itoa(d.NUMA)
		}
		if d.Wear > 0 {
			wear = fmt.Sprintf("%d%%", d.Wear)
		}
		t.add(d.Host, d.Path, cell(string(d.ID)), d.State, cell(d.Pool), sizeCell(d.Size),
			cell(free), cell(buffers), cell(numa), cell(wear), cell(d.Serial), cell(note))
	}
	return t
}

func newAdoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt HOST PATH...",
		Short: "Give a server's devices to a pool",
		Long: `Label devices of a storage server and add them to a pool. What they hold is lost.

A device that is mounted or in use is refused. So is one with a signature, unless forced.
One refusal does not stop the rest. Adopting a drive again changes nothing.`,
		Example: `  dacctl drives adopt s1 /dev/nvme{0..11}n1
  dacctl drives adopt s2 /dev/sdb --pool slow --force`,
		Args: func(cmd *cobra.Command, args []string) error {
			return operands("HOST", "PATH")(cmd, args[:min(len(args), 2)])
		},
	}
	pool := cmd.Flags().String("pool", "", "the pool to add them to (default: the first)")
	force := cmd.Flags().Bool("force", false, "overwrite whatever the devices hold")
	cmd.RunE = func(cmd *cobra.Command, args []string) (failure error) {
		host := args[0]
		for _, path := range args[1:] {
			d, err := call(cmd.Context(), clusterDaemon(), api.Adopt, api.AdoptRequest{Host: host, Path: path, Pool: *pool, Force: *force})
			switch {
			case err == nil:
				notef(cmd.ErrOrStderr(), "%s:%s is drive %s, with %s in pool %s", host, path, d.ID, d.Usable, d.Pool)
			case cmd.Context().Err() != nil || errors.Is(err, api.ErrUnreachable):
				return err
			default:
				notef(cmd.ErrOrStderr(), "%s:%s is not adopted: %v", host, path, err)
				failure = exit.Status(exit.Failed)
			}
		}
		return failure
	}
	return cmd
}
