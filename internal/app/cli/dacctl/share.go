package dacctl

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
)

func newShareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "share NAME",
		Short: "Let other users' jobs use a persistent buffer or a data set",
		Long: `Let the jobs of other users or groups use a persistent buffer, and list who can.
Without --user or --group it only lists.

Guests reach the files as the owner does, read-only unless --write is given.
A change applies to jobs whose buffers are set up afterwards.

NAME may also be a data set, or the path of its source. A guest's job then uses
it for that source, but only if the guest can read all of the source.`,
		Example: `  dacctl share reference_genome --group genomics
  dacctl share campaign --user bob --user carol --write
  dacctl share campaign --user bob --revoke
  dacctl share campaign
  dacctl share /projects/imagenet --group vision`,
		Args: operands("NAME"),
	}
	users := cmd.Flags().StringSlice("user", nil, "a user's `name`; may be repeated")
	groups := cmd.Flags().StringSlice("group", nil, "a group's `name`; may be repeated")
	write := cmd.Flags().Bool("write", false, "let them write too")
	revoke := cmd.Flags().Bool("revoke", false, "take their access away")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := api.ShareRequest{Users: *users, Groups: *groups, Access: model.GuestRead}
		changing := cmd.Flags().Changed("user") || cmd.Flags().Changed("group")
		switch names := slices.Concat(*users, *groups); {
		case *write && *revoke:
			return exit.Usagef("--write and --revoke contradict each other; give one")
		case changing && len(names) == 0 || slices.Contains(names, ""):
			return exit.Usagef("a name is empty; give a user's or a group's")
		case (*write || *revoke) && !changing:
			return exit.Usagef("nobody is named; add --user or --group")
		case *write:
			request.Access = model.GuestWrite
		case *revoke:
			request.Access = ""
		}
		d, status, err := lookUp(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *revoke {
			if err := checkRevocation(status, request); err != nil {
				return err
			}
		}
		if changing {
			request.Name = status.UniqueName
			status, err = call(cmd.Context(), d, api.Share, request)
			if err != nil {
				return err
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string][]model.Share{"shares": orEmpty(status.Shares)})
		}
		t := table{{"KIND", "NAME", "ACCESS"}}
		for _, s := range status.Shares {
			t.add(guestKind(s), s.Name, string(s.Access))
		}
		return t.print(cmd.OutOrStdout())
	}
	return cmd
}

// checkRevocation keeps a misspelt name from passing for access taken away.
func checkRevocation(status api.Status, r api.ShareRequest) error {
	for i, name := range slices.Concat(r.Users, r.Groups) {
		guest := model.Share{Name: name, Group: i >= len(r.Users)}
		if !slices.ContainsFunc(status.Shares, func(s model.Share) bool { return s.Name == name && s.Group == guest.Group }) {
			return fmt.Errorf(`%s is not shared with the %s %q, so nothing is changed; "dacctl share %[1]s" lists its shares`,
				status.Name, guestKind(guest), name)
		}
	}
	return nil
}

func guestKind(s model.Share) string {
	if s.Group {
		return "group"
	}
	return "user"
}

func shareLines(shares []model.Share) []string {
	var lines []string
	for _, s := range shares {
		lines = append(lines, fmt.Sprintf("%s %s (%s)", guestKind(s), s.Name, s.Access))
	}
	return lines
}
