package dacctl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/tool/sizing"
)

const maxParts = 1_000_000

func newSizeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "size",
		Short: "Work out what hardware can do, or how many servers a need takes",
		Long: `Print the limit of some hardware, and what binds it. With --bandwidth or --capacity,
first work out the servers needed. A part without a rate sets no bound. Rates are
written as 3.2GB/s or 100Gbit. It needs no daemon.`,
		Example: `  dacctl size --servers 4 --drives 24 --drive-rate 3.2GB/s --pcie 31.5GB/s \
      --ports 2 --port-rate 100Gbit --clients 8 --client-rate 100Gbit
  dacctl size --bandwidth 45GB/s --ports 2 --port-rate 100Gbit`,
		Args: operands(),
	}
	var h sizing.Hardware
	var bandwidth, capacity model.Size
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&h.Servers, "servers", 1, "`N` servers")
	flags.IntVar(&h.Drives, "drives", 0, "`N` drives in each")
	flags.Var(rateValue(&h.DriveRate), "drive-rate", "what one drive can do")
	flags.Var(sizeValue(&h.DriveSize), "drive-size", "what one drive holds")
	flags.Var(rateValue(&h.PCIe), "pcie", "what PCIe carries to all the drives of one server")
	flags.IntVar(&h.Ports, "ports", 1, "`N` network ports in each server")
	flags.IntVar(&h.AllPorts, "all-ports", 0, "`N` ports in all, where servers differ")
	flags.Var(rateValue(&h.PortRate), "port-rate", "what one port carries")
	flags.IntVar(&h.Clients, "clients", 0, "`N` clients")
	flags.Var(rateValue(&h.ClientRate), "client-rate", "what one client's ports carry")
	flags.Var(rateValue(&bandwidth), "bandwidth", "the rate that is wanted")
	flags.Var(sizeValue(&capacity), "capacity", "the space that is wanted")
	efficiency := flags.Float64("efficiency", 95, "the `PERCENT` of its limit that a server is taken to reach")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkHardware(h, bandwidth, capacity); err != nil {
			return err
		}
		if !(*efficiency >= 1 && *efficiency <= 100) {
			return exit.Usagef("--efficiency %g: give a percentage from 1 to 100", *efficiency)
		}
		if bandwidth+capacity > 0 {
			if flags.Changed("servers") || flags.Changed("all-ports") {
				return exit.Usagef("--bandwidth and --capacity work out the servers; leave out --servers and --all-ports")
			}
			h.Servers = h.ServersFor(bandwidth, capacity, *efficiency/100)
		}
		limit := h.Limit()
		if slices.Contains(limit.BoundBy, sizing.Clients) && limit.Rate < float64(bandwidth) {
			notef(cmd.ErrOrStderr(), "warning: these clients cannot draw %s", gigabytes(float64(bandwidth)))
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), limit)
		}
		t := table{{"Servers:", fmt.Sprint(limit.Servers)}}
		if limit.Rate > 0 {
			t.add("Limit:", gigabytes(limit.Rate)+", bound by "+strings.Join(limit.BoundBy, " and "))
		}
		for _, b := range limit.Bounds {
			t.add("  "+b.Part, gigabytes(b.Rate))
		}
		if limit.Capacity > 0 {
			t.add("Capacity:", model.Size(min(limit.Capacity, float64(model.MaxSize))).String()+", before the file system's overhead")
		}
		return t.print(cmd.OutOrStdout())
	}
	return cmd
}

func checkHardware(h sizing.Hardware, bandwidth, capacity model.Size) error {
	counts := []int{h.Servers - 1, h.Drives, h.Ports - 1, h.AllPorts, h.Clients}
	switch {
	case slices.Min(counts) < 0 || slices.Max(counts) > maxParts:
		return exit.Usagef("give counts from 1 to %d", maxParts)
	case (h.Drives > 0) != (h.DriveRate+h.DriveSize > 0):
		return exit.Usagef("--drives goes with --drive-rate or --drive-size; give both")
	case (h.Clients > 0) != (h.ClientRate > 0):
		return exit.Usagef("--clients goes with --client-rate; give both")
	case capacity > 0 && h.DriveSize == 0:
		return exit.Usagef("--capacity needs --drives and --drive-size")
	case h.DriveRate+h.PCIe+h.PortRate == 0 && (bandwidth > 0 || h.DriveSize == 0):
		return exit.Usagef("describe a server, with at least one of --port-rate, --drive-rate and --pcie")
	}
	return nil
}
