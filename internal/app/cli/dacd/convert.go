package dacd

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/app/daemon"
	"dataaccelerator/internal/app/dataacc"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/base/files"
)

func newConvertCommand() *cobra.Command {
	var site dataacc.Site
	cmd := &cobra.Command{
		Use: "convert FILE", Short: "Print the settings that stand for a data-acc environment file",
		Long: "Print the dacd.toml that stands for a storage server's data-acc environment file. The\n" +
			"result suits the controller too. Its comments say what has no setting, and what is left to do.",
		Example: "  dacd convert --host s1 --central-roots /home,/projects /etc/data-acc/dacd.conf >dacd.toml",
		Args:    oneArgument("give one file, such as /etc/data-acc/dacd.conf"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.ContainsFunc(site.CentralRoots, func(root string) bool { return !filepath.IsAbs(root) }) {
				return exit.Usagef("--central-roots: give absolute paths, such as /home,/projects")
			}
			text, err := files.ReadPast(args[0], dataacc.MaxFileBytes)
			if err != nil {
				return err
			}
			if site.Host == "" {
				site.Host, err = daemon.ShortHostName()
				if err != nil {
					return err
				}
			}
			settings, err := dataacc.Convert(text, site)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), settings)
			return err
		},
	}
	cmd.Flags().StringSliceVar(&site.CentralRoots, "central-roots", nil, "the `DIRS` that jobs may stage from and to, which data-acc did not limit")
	cmd.Flags().StringVar(&site.Host, "host", "", "the `NAME` of the server that the file is from, which gets Lustre's MGS (default: this host)")
	return cmd
}
