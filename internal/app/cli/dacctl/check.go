package dacctl

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check SCRIPT",
		Short: "Judge a job script's directives, without running it",
		Long: `Judge a job script's #DW and #BB lines, and say what they ask for. Nothing is changed.

With a daemon, the request is also compared with its pools and central storage.
With none, the language alone is judged. An input that is missing is a warning,
since an earlier job may yet write it.`,
		Example: `  dacctl check job.sh
  dacctl check --json job.sh | jq .capacity_bytes`,
		Args: operands("SCRIPT"),
	}
	asJSON := jsonFlag(cmd)
	lua := luaFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		v := verdict{JudgedBy: byLanguage, Errors: []string{}, Warnings: []string{}}
		s, err := readScript(cmd.Context(), args[0])
		if err == nil {
			err = v.judge(cmd.Context(), s, *lua)
		}
		v.Accepted = err == nil
		if *asJSON {
			if err != nil {
				v.Errors = strings.Split(mistakesOf(err).Error(), "\n")
			}
			return errors.Join(printJSON(cmd.OutOrStdout(), v), err)
		}
		for _, warning := range v.Warnings {
			notef(cmd.ErrOrStderr(), "warning: %s", warning)
		}
		if err != nil {
			return err
		}
		return v.print(cmd.OutOrStdout(), s.path)
	}
	return cmd
}
