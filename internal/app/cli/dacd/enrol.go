package dacd

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/app/daemon"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Short: "Start a cluster with this host as its controller, unless that is done, and serve",
		Example: "  dacd init --no-serve && systemctl enable --now dacd", Args: noArguments,
	}
	enrol := enrolling(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return enrol(func(_ context.Context, c config.Config) error { return daemon.Init(c) })
	}
	return cmd
}

func newJoinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "join TOKEN", Short: "Join a cluster, unless that is done, and serve",
		Long: "Join a cluster, unless that is done, and serve. dacctl token prints a TOKEN.\n" +
			"Give - to read it from standard input, where other users cannot see it.",
		Example: "  dacd join --no-serve - <token && systemctl enable --now dacd",
		Args:    oneArgument("give one token from dacctl token, or - to read it from standard input"),
	}
	enrol := enrolling(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text, err := tokenText(cmd, args[0])
		if err != nil {
			return err
		}
		token, err := pki.ParseToken(text)
		if err != nil {
			return err
		}
		return enrol(func(ctx context.Context, c config.Config) error { return daemon.Join(ctx, c, token) })
	}
	return cmd
}

// enrolling adds --no-serve to cmd. The function that it returns runs first, and then serves unless that flag is given.
func enrolling(cmd *cobra.Command) func(first action) error {
	noServe := cmd.Flags().Bool("no-serve", false, "exit once that is done, and leave serving to systemd")
	return func(first action) error {
		return withSettings(cmd, func(ctx context.Context, c config.Config) error {
			if err := first(ctx, c); err != nil {
				return err
			}
			if *noServe {
				cmd.PrintErrln("dacd: done; to serve, run: systemctl enable --now dacd")
				return nil
			}
			return daemon.Run(ctx, c)
		})
	}
}

// tokenText returns the argument, or for "-" standard input. A signal ends the wait for that.
func tokenText(command *cobra.Command, argument string) (string, error) {
	if argument != "-" {
		return argument, nil
	}
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = io.ReadAll(io.LimitReader(command.InOrStdin(), pki.MaxTokenBytes+1))
		done <- err
	}()
	select {
	case err := <-done:
		return string(text), err
	case <-command.Context().Done():
		return "", context.Cause(command.Context())
	}
}
