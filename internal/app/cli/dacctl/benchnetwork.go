package dacctl

import (
	"slices"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
)

func newNetworkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "network",
		Short: "Measure the servers' links with iperf3, for the limit in later reports",
		Long: `Have up to four compute nodes read from each server in turn with iperf3, for 4 s each,
and then one node from up to four servers. The rates are stored, and become the
limit in every user's reports. Run it while the cluster is idle. It needs root on
a host with the admin role, iperf3 on those hosts, and TCP ports 5201 to 5204.`,
		Example: `  dacctl bench network`,
		Args:    operands(),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := call(cmd.Context(), clusterDaemon(), api.MeasureLinks, api.Empty{})
		if err != nil {
			return err
		}
		list.Hosts = slices.DeleteFunc(list.Hosts, func(h api.HostStatus) bool { return h.Link == 0 })
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), list)
		}
		t := table{{"NAME", "ROLES", "LINK"}}
		for _, h := range list.Hosts {
			t.add(h.Name, listCell(h.Roles), gigabytes(float64(h.Link)))
		}
		return t.print(cmd.OutOrStdout())
	}
	return cmd
}
