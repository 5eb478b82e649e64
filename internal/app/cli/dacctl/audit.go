package dacctl

import (
	"fmt"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [NAME]",
		Short: "List who created, shared, discarded or destroyed what",
		Long: `List the newest entries of the audit record, or those of one buffer, host or drive.
An entry without a uid is the controller's own. This needs root, on a host with
the admin role.`,
		Example: `  dacctl audit
  dacctl audit 1234
  dacctl audit --last 200000 --json | jq '.events[] | select(.action == "discard")'`,
		Args: optionalOperand("NAME"),
	}
	asJSON := jsonFlag(cmd)
	count := cmd.Flags().Int("last", 100, "list up to `N` entries")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *count < 1 {
			return exit.Usagef("--last %d: give 1 or more", *count)
		}
		list, err := call(cmd.Context(), clusterDaemon(), api.Audit, api.AuditRequest{Object: append(args, "")[0], Count: *count})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), list)
		}
		t := &table{{"TIME", "UID", "HOST", "ACTION", "OBJECT", "OWNER", "DETAIL"}}
		for _, e := range list.Events {
			var uid, owner string
			if e.UID != nil {
				uid = fmt.Sprint(*e.UID)
			}
			if e.Owner != nil {
				owner = userName(*e.Owner)
			}
			t.add(localTime(e.Time), cell(uid), cell(e.Host), e.Action, cell(e.Object), cell(owner), cell(e.Detail))
		}
		return t.print(cmd.OutOrStdout())
	}
	return cmd
}
