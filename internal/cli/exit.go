package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// The exit statuses that scripts rely on.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// A silentExit is a status whose cause has been printed already.
type silentExit int

func (s silentExit) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// exitStatus prints a command's error and maps it to the exit status.
func exitStatus(cmd *cobra.Command, err error) int {
	var silent silentExit
	switch {
	case err == nil:
		return exitDone
	case errors.As(err, &silent):
		return int(silent)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "dacctl: %s\n", escapeLines(err.Error()))
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(cmd.ErrOrStderr(), "Usage: %s\nSee '%s --help'.\n", usageLine(cmd), cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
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
			return usagef("unexpected argument %q", args[len(names)])
		}
		for i, name := range names {
			if i >= len(args) || args[i] == "" {
				return usagef("%s is missing", name)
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
		return errors.Join(cmd.Help(), silentExit(exitUsage))
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}
