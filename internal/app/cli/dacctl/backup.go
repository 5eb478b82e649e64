package dacctl

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/files"
)

func newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the cluster's keys and records, for dacd restore",
		Long: `Save the cluster's keys and records as they are at one moment, for "dacd restore".
Buffers' contents are not in it. Whoever can read FILE can take over the cluster.
A FILE of - is standard output. This needs root, on a controller.`,
		Example: `  dacctl backup /root/dac.backup
  dacctl backup - | ssh vault 'umask 077; cat >dac.backup'`,
		Args: operands("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if info, err := os.Lstat(path); path != "-" && err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a plain file; name one, or - for standard output", path)
			}
			backup, err := call(cmd.Context(), clusterDaemon(), api.GetBackup, api.Empty{})
			if err != nil {
				return err
			}
			data, err := json.Marshal(backup)
			data = append(data, '\n')
			if err != nil {
				return err
			}
			if path == "-" {
				_, err = cmd.OutOrStdout().Write(data)
				return err
			}
			if err := files.ReplaceDurably(path, data, 0o600); err != nil {
				return err
			}
			notef(cmd.ErrOrStderr(), "%s holds %d records, and the cluster's keys; keep it secret", path, len(backup.Records))
			return nil
		},
	}
}
