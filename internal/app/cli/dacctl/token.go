package dacctl

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
)

func newTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token --roles ROLE[,ROLE...]",
		Short: "Make a token with which hosts join the cluster",
		Long: `Make a token for "dacd join", and print it alone on standard output.
Until it expires, any host that has it can join with these roles, so keep it secret.

  storage  serves drives, and copies to and from central storage
  compute  mounts buffers for jobs
  login    lets users run dacctl
  admin    administers the cluster, and may run slurmctld

This needs root, on a host with the admin role.`,
		Example: `  dacctl token --roles storage
  dacctl token --roles compute,login --lifetime 1d > token`,
		Args: operands(),
	}
	names := cmd.Flags().StringSlice("roles", nil, "the `roles` that the token grants")
	lifetime := durationFlag(time.Hour)
	cmd.Flags().Var(&lifetime, "lifetime", "how long hosts can join with it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		roles, err := parseRoles(*names)
		if err != nil {
			return err
		}
		made, err := call(cmd.Context(), clusterDaemon(), api.NewToken, api.TokenRequest{Roles: roles, Lifetime: time.Duration(lifetime)})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), made.Token)
		return err
	}
	return cmd
}

func parseRoles(names []string) ([]model.Role, error) {
	const choices = "storage, compute, login or admin"
	if len(names) == 0 {
		return nil, exit.Usagef("--roles is missing; give %s", choices)
	}
	var roles []model.Role
	for _, name := range names {
		role := model.Role(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(model.Roles, role) {
			return nil, exit.Usagef("%q is not a role; give %s", name, choices)
		}
		if !slices.Contains(roles, role) {
			roles = append(roles, role)
		}
	}
	return roles, nil
}
