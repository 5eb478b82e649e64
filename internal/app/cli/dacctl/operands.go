package dacctl

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
)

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

func optionalOperand(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return operands(name)(cmd, args)
	}
}

// noOperands is for a command that lists when no subcommand is named.
func noOperands(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = cmd.Root().SuggestionsMinimumDistance
	return chooseCommand(cmd, args)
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

// sizeOperand reads a size above zero from the command line.
func sizeOperand(text string) (model.Size, error) {
	size, err := model.ParseSize(text)
	switch {
	case err != nil:
		return 0, exit.Usagef("%w", err)
	case size == 0:
		return 0, exit.Usagef("SIZE is zero; write a size such as 100GiB")
	}
	return size, nil
}
