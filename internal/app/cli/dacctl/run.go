package dacctl

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"dataaccelerator/internal/scheduler/script"
	"dataaccelerator/internal/service/all"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/scheduler/local"
)

// defaultKillWait is Slurm's.
const defaultKillWait = 30 * time.Second

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] SCRIPT [ARG...]",
		Short: "Run a job script on a burst buffer, without Slurm",
		Long: `Make the buffers that the script's #DW and #BB lines ask for, stage in, run the
script, stage out and release the buffer. The script needs no run bit.

It exits with the script's status, or 1 if staging fails. Output that cannot be
saved is held, not erased. Ctrl-C stops the script and still saves its output.

With no daemon configured, it starts a private one under XDG_STATE_HOME/dac,
which exits when it has no work.`,
		Example: `  cat > job.sh <<'END'
  #!/bin/sh
  #DW jobdw capacity=10GiB access_mode=striped type=scratch
  #DW stage_in  type=directory source=~/data-in destination=$DW_JOB_STRIPED/data
  #DW stage_out type=directory source=$DW_JOB_STRIPED/data destination=~/data-out
  ./solver "$DW_JOB_STRIPED/data" "$@"
  END
  dacctl run job.sh --steps 100`,
		Args: firstOperand("SCRIPT"),
	}
	cmd.Flags().SetInterspersed(false) // what follows SCRIPT is the script's
	killWait := cmd.Flags().Duration("kill-wait", defaultKillWait, "time between SIGTERM and SIGKILL when the script's processes are ended")
	lua := luaFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *killWait < 0 {
			return exit.Usagef("--kill-wait is negative; give a time such as 30s")
		}
		j := &job{token: local.NewToken(), out: cmd.ErrOrStderr(), killWait: *killWait}
		return runScript(cmd.Context(), j, *lua, args[0], args[1:])
	}
	return cmd
}

// runScript finds every mistake that it can before it starts a daemon.
func runScript(ctx context.Context, j *job, lua bool, path string, args []string) error {
	s, err := readScript(ctx, path)
	if err != nil {
		return err
	}
	if err := j.readDirectives(ctx, s, lua); err != nil {
		return err
	}
	interpreter, err := s.interpreter()
	if err != nil {
		return err
	}
	file, remove, err := s.runnable()
	if err != nil {
		return err
	}
	defer remove()
	j.argv = slices.Concat(interpreter, []string{file}, args)
	j.daemon, err = findDaemon()
	if err != nil {
		return err
	}

	// Each interrupt ends one phase, so the job cannot go by ctx, which ends only once.
	var stop func()
	j.interrupts, stop = watchInterrupts()
	defer stop()
	if ctx.Err() != nil {
		return errInterrupted
	}
	return j.run(context.WithoutCancel(ctx))
}

func (j *job) readDirectives(ctx context.Context, file *scriptFile, lua bool) (err error) {
	j.file = file
	j.facts, err = ownJob(lua)
	if err != nil {
		return err
	}
	workDir, err := os.Getwd()
	if err != nil {
		return err
	}
	j.facts.Symbols = &script.Symbols{Token: j.token, JobName: filepath.Base(file.path), WorkDir: workDir}
	j.parsed, err = script.UnknownSite(all.Services).Parse(file.saved, j.facts)
	if err != nil {
		// The site's way of reading paths may put the mistake right.
		site, _ := findSite(ctx)
		j.parsed, err = site.Parse(file.saved, j.facts)
	}
	if err != nil {
		return refusal{file.path, err}
	}
	for _, warning := range j.parsed.Warnings {
		notef(j.out, "warning: %s", warning)
	}
	return nil
}
