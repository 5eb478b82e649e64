package dacctl

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/scheduler/slurm/conf"
)

func newSlurmConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "slurm-config [FILE]",
		Short: "Print Slurm's settings for this cluster",
		Long: `Print the lines that connect Slurm to this cluster. Run it on slurmctld's host.

With FILE it prints only what goes into that file: job_submit.lua, slurm.conf,
burst_buffer.conf or, for the Lua plugin, burst_buffer.lua. It writes nothing itself.

job_submit.lua is the submit filter, which suits both plugins. slurmctld does not start
if it is named and missing, so the lines for slurm.conf name it only once it is there.`,
		Example: `  dacctl slurm-config
  dacctl slurm-config job_submit.lua >/etc/slurm/job_submit.lua
  dacctl slurm-config slurm.conf >>/etc/slurm/slurm.conf
  dacctl slurm-config burst_buffer.conf >/etc/slurm/burst_buffer.conf
  dacctl slurm-config --plugin lua burst_buffer.lua >/etc/slurm/burst_buffer.lua`,
		ValidArgs: []string{"slurm.conf", "burst_buffer.conf", "burst_buffer.lua", conf.FilterFile},
		Args:      optionalOperand("FILE"),
	}
	plugin := cmd.Flags().String("plugin", conf.DataWarp, "Slurm's burst buffer `PLUGIN`: datawarp or lua")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		site := conf.Site{Plugin: strings.TrimPrefix(strings.ToLower(*plugin), "burst_buffer/")}
		if site.Plugin != conf.DataWarp && site.Plugin != conf.Lua {
			return exit.Usagef("--plugin %q: give %s or %s", *plugin, conf.DataWarp, conf.Lua)
		}
		var name string
		if len(args) > 0 {
			name = filepath.Base(args[0])
		}
		if name != conf.FilterFile { // which depends on nothing that the daemon knows
			view, err := call(cmd.Context(), clusterDaemon(), api.GetView, api.Empty{})
			if err != nil {
				return err
			}
			site.DefaultPool = view.Pools[0].Name
			site.StepLimit = view.StepLimit
		}
		filter := filepath.Join(filepath.Dir(cmp.Or(os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf")), conf.FilterFile)
		_, err := os.Stat(filter)
		site.WithoutFilter = name == "slurm.conf" && err != nil
		if site.WithoutFilter {
			notef(cmd.ErrOrStderr(), "the submit filter is left out, since %s is missing; write it with dacctl slurm-config %s, and add JobSubmitPlugins=lua", filter, conf.FilterFile)
		}
		site.Dacctl, err = os.Executable()
		if err != nil {
			return err
		}
		all, err := site.Files()
		if err != nil {
			return err
		}
		if socket, _ := filepath.Abs(api.Socket()); socket != api.DefaultSocket {
			notef(cmd.ErrOrStderr(), "also put %s=%s in slurmctld's environment", api.SocketVariable, socket)
		}
		if len(args) == 0 {
			return printSlurmFiles(cmd.OutOrStdout(), all)
		}
		i := slices.IndexFunc(all, func(f conf.File) bool { return f.Name == name })
		if i < 0 {
			return exit.Usagef("the %s plugin has no file %q; give job_submit.lua, slurm.conf, burst_buffer.conf or, with --plugin lua, burst_buffer.lua", site.Plugin, args[0])
		}
		_, err = io.WriteString(cmd.OutOrStdout(), all[i].Text)
		return err
	}
	return cmd
}

func printSlurmFiles(w io.Writer, all []conf.File) error {
	var parts []string
	for _, f := range all {
		if f.Name == conf.FilterFile {
			f.Text = "# Its text comes from: dacctl slurm-config " + f.Name + "\n"
		} else if filepath.Ext(f.Name) == ".lua" {
			f.Text = "# Its text comes from: dacctl slurm-config --plugin lua " + f.Name + "\n"
		}
		parts = append(parts, "# "+f.Name+"\n"+f.Text)
	}
	_, err := fmt.Fprint(w, strings.Join(parts, "\n"))
	return err
}
