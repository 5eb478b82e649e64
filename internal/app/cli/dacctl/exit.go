package dacctl

import (
	"fmt"

	"dataaccelerator/internal/base/exit"

	"github.com/spf13/cobra"
)

// exitStatus prints a command's error and maps it to the exit status.
func exitStatus(cmd *cobra.Command, err error) int {
	status, untold := exit.For(err)
	if untold {
		fmt.Fprintf(cmd.ErrOrStderr(), "dacctl: %s\n", escapeLines(err.Error()))
	}
	if untold && status == exit.Usage {
		fmt.Fprintf(cmd.ErrOrStderr(), "Usage: %s\nSee '%s --help'.\n", usageLine(cmd), cmd.CommandPath())
	}
	return status
}

func usageLine(cmd *cobra.Command) string {
	switch {
	case !cmd.HasParent():
		return cmd.CommandPath() + " COMMAND"
	case cmd.HasSubCommands():
		return cmd.CommandPath() + " [COMMAND]"
	}
	return cmd.UseLine()
}
