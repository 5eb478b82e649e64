package dacctl

import (
	"errors"
	"fmt"
	"strings"

	"dataaccelerator/internal/exit"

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

// operands requires exactly the named arguments, none of them empty.
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return exit.Usagef("unexpected argument %q", args[len(names)])
		}
		for i, name := range names {
			if i >= len(args) || args[i] == "" {
				return exit.Usagef("%s is missing", name)
			}
		}
		return nil
	}
}

// firstOperand requires the named argument, and allows any after it.
func firstOperand(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error { return operands(name)(cmd, args[:min(len(args), 1)]) }
}

// chooseCommand runs when the arguments name none of cmd's subcommands.
func chooseCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.SetOut(cmd.ErrOrStderr())
		return errors.Join(cmd.Help(), exit.Status(exit.Usage))
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return exit.Usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return exit.Usagef("unknown command %q", args[0])
}
