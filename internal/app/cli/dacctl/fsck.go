package dacctl

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
)

func newFsckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fsck",
		Short: "Compare the records with what is on the hosts, and repair on request",
		Long: `Compare the records with the hosts' slices and mounts, and with Slurm's queue.
It exits with 1 while something is wrong. Only --repair changes anything, and it
erases nothing that is unsaved. This needs root, on a host with the admin role.`,
		Example: `  dacctl fsck
  dacctl fsck --repair`,
		Args: operands(),
	}
	asJSON := jsonFlag(cmd)
	repair := cmd.Flags().Bool("repair", false, "do what each finding offers")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := call(cmd.Context(), clusterDaemon(), api.Fsck, api.FsckRequest{Repair: *repair})
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd.OutOrStdout(), r)
		} else {
			for _, f := range r.Repaired {
				fmt.Fprintf(cmd.OutOrStdout(), "repaired: %s\n", describeFinding(f))
			}
			printFindings(cmd, r.Findings, len(r.Examined))
		}
		return cmp.Or(err, problems(r.Findings))
	}
	return cmd
}
