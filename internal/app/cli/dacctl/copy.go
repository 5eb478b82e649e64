package dacctl

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/app/progress"
	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/base/safetext"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

const defaultStallLimit = 10 * time.Minute

func newCopyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy SRC DST",
		Short: "Copy a file or a directory's contents, in parallel and durably",
		Long: `Copy a file, or the contents of a directory, as staging does. It needs no daemon.

SRC wins over files in DST, nothing in DST is deleted, and missing parents are
made. Modes, ACLs, times, holes, links and user.* attributes are kept. DST's
setgid bit and default ACL are obeyed, and a replaced file is opened to nobody
new. No partial file ever has its final name, and success means that every byte
has been flushed.

If a copy fails or is interrupted, the same command resumes it.`,
		Example: `  dacctl copy results /home/alice/results    the contents of results
  dacctl copy mesh.h5 /scratch/alice/        one file, into a directory
  dacctl copy --json --stall-limit 1m in out`,
		Args: operands("SRC", "DST"),
	}
	asJSON := jsonFlag(cmd)
	stallLimit := cmd.Flags().Duration("stall-limit", defaultStallLimit, "fail when nothing has moved for this long; 0 waits for ever")
	verify := cmd.Flags().Bool("verify", false, "read each file back from the storage, and compare checksums")
	bandwidth := cmd.Flags().String("bandwidth", "", "move at most this `rate`, such as 500MB/s")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *stallLimit < 0 {
			return exit.Usagef("--stall-limit is negative; write a time such as 30s, or 0 for no limit")
		}
		options := mover.Options{StallLimit: *stallLimit, Verify: *verify}
		if cmd.Flags().Changed("bandwidth") {
			rate, err := model.ParseRate(*bandwidth)
			if err != nil {
				return exit.Usagef("--bandwidth: %v", err)
			}
			options.Rate = func() int64 { return int64(rate) }
		}
		transfer, err := copyResuming(cmd, mover.Item{Source: args[0], Destination: args[1]}, options)
		if *asJSON {
			return errors.Join(err, printJSON(cmd.OutOrStdout(), transfer))
		}
		listProblems(cmd.ErrOrStderr(), "skipped", transfer.Skipped, transfer.SkippedCount)
		listProblems(cmd.ErrOrStderr(), "warning:", transfer.Warnings, transfer.WarningCount)
		if transfer.FailureCount > 1 {
			listProblems(cmd.ErrOrStderr(), "failed", transfer.Failures, transfer.FailureCount)
		}
		if err == nil || transfer.Files > 0 {
			fmt.Fprintln(cmd.OutOrStdout(), "copied", progress.Summary(transfer))
		}
		return err
	}
	return cmd
}

// copyResuming keeps a journal until the copy has succeeded.
func copyResuming(cmd *cobra.Command, item mover.Item, options mover.Options) (model.Transfer, error) {
	bar := progress.New(cmd.ErrOrStderr(), "copy")
	defer bar.Close()
	options.Progress = bar.Update
	journal, earlier, err := openCopyJournal(item)
	if err != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "dacctl: this copy cannot be resumed: %s; set XDG_STATE_HOME to a directory that you can write\n",
			safetext.Escape(err.Error()))
	} else {
		defer journal.Close()
		options.JournalFile = journal
	}

	transfer, err := mover.Copy(cmd.Context(), []mover.Item{item}, options)
	// A mistyped source leaves nothing to resume.
	mistyped := !earlier && transfer.FoundFiles == 0 && transfer.FailureCount > 0
	if journal != nil && (err == nil || mistyped) {
		os.Remove(journal.Name())
	}
	if err != nil && cmd.Context().Err() != nil {
		err = errors.New("interrupted; run the same command again to finish the copy")
	}
	return transfer, err
}

// openCopyJournal opens the journal of all copies between the same two paths,
// and reports whether an earlier one has written in it.
func openCopyJournal(item mover.Item) (journal *os.File, earlier bool, err error) {
	state, err := stateHome()
	if err != nil {
		return nil, false, err
	}
	source, sourceErr := filepath.Abs(item.Source)
	destination, destinationErr := filepath.Abs(item.Destination)
	dir := filepath.Join(state, "dac", "copies")
	if err := errors.Join(sourceErr, destinationErr, os.MkdirAll(dir, 0o700)); err != nil {
		return nil, false, err
	}
	key := sha256.Sum256([]byte(source + "\x00" + destination))
	path := filepath.Join(dir, fmt.Sprintf("%x.journal", key[:16]))
	_, statErr := os.Stat(path)
	journal, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	return journal, statErr == nil, err
}

func listProblems(w io.Writer, verb string, listed []model.Problem, count int64) {
	for _, p := range listed {
		fmt.Fprintf(w, "%s %s: %s\n", verb, safetext.Escape(p.Path), safetext.Escape(p.Reason))
	}
	if more := count - int64(len(listed)); more > 0 {
		fmt.Fprintf(w, "%s %d more\n", verb, more)
	}
}
