package dacctl

import (
	"fmt"
	"slices"
	"strconv"

	"dataaccelerator/internal/base/safetext"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
)

func newNodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "List the cluster's hosts, or drain or remove one",
		Long:  "List the hosts that have joined the cluster. This needs root, on a host with the admin role.",
		Example: `  dacctl nodes
  dacctl nodes drain s1`,
		Args: noOperands,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := call(cmd.Context(), clusterDaemon(), api.ListHosts, api.Empty{})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), list)
		}
		if err := hostTable(list.Hosts).print(cmd.OutOrStdout()); err != nil {
			return err
		}
		for _, h := range list.Hosts {
			if h.Refused != "" {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", h.Name, safetext.Escape(h.Refused))
			}
		}
		return nil
	}
	addChanges(cmd, api.ChangeHost, "s1",
		change{api.Drain, "Keep new buffers off a server", "Keep new buffers off a server's drives. Those already there carry on.", "takes no new buffers"},
		change{api.Undrain, "Let a server take buffers again", "Let a drained server take new buffers again.", "takes buffers again"},
		change{api.Remove, "Take a host out of the cluster", `Take a host and its drives out of the cluster, and void its certificate.
A host that has buffers is refused: drain it, and wait for them to end.`, "is removed"},
	)
	return cmd
}

func hostTable(hosts []api.HostStatus) *table {
	t := &table{{"NAME", "STATE", "ROLES", "ADDRESS", "SWITCH", "DRIVES", "BUFFERS"}}
	for _, h := range hosts {
		state := "up"
		if h.Refused != "" {
			state = "refused"
		} else if !h.Connected {
			state = "offline"
		}
		if h.Drained {
			state += ",drained"
		}
		if h.Leader && slices.ContainsFunc(hosts, func(other api.HostStatus) bool { return other.Listen != "" && !other.Leader }) {
			state += ",leader"
		}
		if len(h.Unclean) > 0 {
			state += ",unclean"
		}
		t.add(h.Name, state, listCell(h.Roles), cell(h.Address), cell(h.Switch), strconv.Itoa(h.Drives), strconv.Itoa(h.Buffers))
	}
	return t
}
