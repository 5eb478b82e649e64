package dacctl

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/exit"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/tool/bench"
)

const maxBenchProcesses, maxBenchFiles = 65536, 1 << 30

// A benchRun is one "dacctl bench".
type benchRun struct {
	bench.Settings
	cmd                              *cobra.Command
	path, output, pool, central, mpi string
	capacity, limit                  model.Size
	servers                          []int
	nodes                            int
	slurm, raw, inJob, part          bool
	sbatch                           []string
}

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench [SUITE...]",
		Short: "Benchmark a new buffer, or any directory",
		Long: `Make a buffer, run suites on it, and write NAME.json and NAME.html. With --path they
run on that directory instead. fio is needed; IOzone, IOR and mdtest are used too
where they are installed. The default suite is sequential.

  sequential  a file for each process, in 1 MiB transfers
  random      the same, in 4 KiB transfers at random
  shared      all processes on one file
  metadata    create, stat, read and remove
  io500       the twelve phases and the score; needs io500
  latency     ten rising steps of mixed load, and the overall response time
  ml          staging small files, shuffled epochs, and concurrent readers`,
		Example: `  dacctl bench sequential random
  dacctl bench --slurm --nodes 8 --servers 1,2,4 --processes 8,64,512 --size 1TiB
  dacctl bench --path /projects/scratch --output central`,
		Args: cobra.ArbitraryArgs,
	}
	b := &benchRun{cmd: cmd, Settings: bench.Settings{Size: model.GiB}}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&b.output, "output", "", "write `NAME`.json and NAME.html (default: bench-DATE-TIME)")
	flags.StringVar(&b.path, "path", "", "measure `DIR`, and make no buffer")
	flags.BoolVar(&b.slurm, "slurm", false, "run through sbatch; the output's directory must be on every node")
	flags.IntVar(&b.nodes, "nodes", 1, "with --slurm, use `N` nodes")
	flags.StringArrayVar(&b.sbatch, "sbatch", nil, "with --slurm, give sbatch an `OPTION` such as --partition=test")
	flags.IntSliceVar(&b.servers, "servers", nil, "make a buffer on each of these `COUNTS` of servers in turn")
	flags.IntSliceVar(&b.Processes, "processes", []int{1, 2, 4, 8}, "the `COUNTS` of processes, on all nodes together")
	flags.Var(sizeValue(&b.Size), "size", "the bytes of all processes together")
	flags.IntVar(&b.Files, "files", 8192, "`N` small files in all")
	flags.IntVar(&b.Seconds, "seconds", 10, "run each random phase and latency step for `N` seconds")
	flags.IntVar(&b.Stonewall, "stonewall", bench.FullStonewall, "io500's `SECONDS`; fewer are not valid for the list")
	flags.StringSliceVar(&b.Tools, "tools", nil, "use only these `TOOLS`: "+strings.Join(bench.Tools, ", "))
	flags.StringVar(&b.mpi, "mpi", "mpirun", "the `LAUNCHER`, with its options")
	flags.BoolVar(&b.Buffered, "buffered", false, "do without direct I/O")
	flags.StringVar(&b.pool, "pool", "", "the buffer's `POOL`")
	flags.Var(sizeValue(&b.capacity), "capacity", "the buffer's capacity (default: what the suites write)")
	flags.StringVar(&b.central, "central", "", "make the ml data set in `DIR` (default: beside the output)")
	flags.Var(rateValue(&b.limit), "limit", `the hardware's limit (default: from "dacctl bench network")`)
	flags.BoolVar(&b.raw, "raw", false, "keep each tool's output in NAME.raw")
	flags.BoolVar(&b.inJob, "in-job", false, "measure the buffer of the job that this runs in")
	flags.BoolVar(&b.part, "part", false, "write only the JSON, for the dacctl that started this job")
	flags.Lookup("part").Hidden = true
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, suites []string) error {
		if err := b.check(suites); err != nil {
			return err
		}
		run := b.onNewBuffers
		if b.inJob || b.path != "" && !b.slurm {
			run = b.here
		}
		report, err := run(cmd.Context())
		if report == nil || len(report.Results)+len(report.Failures) == 0 {
			return cmp.Or(err, errors.New("none of those tools is part of those suites"))
		}
		for _, failure := range report.Failures {
			err = errors.Join(err, errors.New(failure))
		}
		return errors.Join(b.publish(report, *asJSON), err)
	}
	cmd.AddCommand(newCompareCommand(), newNetworkCommand())
	return cmd
}

func (b *benchRun) check(suites []string) (err error) {
	b.Suites = suites
	b.MPI = strings.Fields(b.mpi)
	if len(suites) == 0 {
		b.Suites = bench.Suites[:1]
	}
	for kind, lists := range map[string][2][]string{"suite": {b.Suites, bench.Suites}, "tool": {b.Tools, bench.Tools}} {
		if i := slices.IndexFunc(lists[0], func(name string) bool { return !slices.Contains(lists[1], name) }); i >= 0 {
			return exit.Usagef("%q is no %s; give some of %s", lists[0][i], kind, strings.Join(lists[1], ", "))
		}
	}
	counts := slices.Concat(b.Processes, b.servers, []int{b.nodes, b.Seconds, b.Stonewall})
	switch {
	case len(b.Processes) == 0 || slices.Min(counts) < 1 || slices.Max(counts) > maxBenchProcesses:
		return exit.Usagef("give counts and seconds from 1 to %d", maxBenchProcesses)
	case b.Files < 1 || b.Files > maxBenchFiles || b.Size < model.MiB || b.Size > model.PiB:
		return exit.Usagef("give from 1 to %d files, and a size from 1MiB to 1PiB", maxBenchFiles)
	case len(b.MPI) == 0:
		return exit.Usagef("--mpi is empty; give a launcher such as mpirun or srun")
	case b.path != "" && (b.servers != nil || b.pool != "" || b.capacity > 0):
		return exit.Usagef("--path makes no buffer; leave out --servers, --pool and --capacity")
	case !b.slurm && (b.nodes > 1 || b.sbatch != nil):
		return exit.Usagef("--nodes and --sbatch need --slurm")
	}
	b.Processes = slices.Compact(slices.Sorted(slices.Values(b.Processes)))
	b.output, err = filepath.Abs(cmp.Or(b.output, time.Now().Format("bench-20060102-150405")))
	if err != nil {
		return err
	}
	b.central, err = filepath.Abs(cmp.Or(b.central, filepath.Dir(b.output)))
	if err != nil {
		return err
	}
	if b.path != "" {
		b.path, err = filepath.Abs(b.path)
	}
	if denied := unix.Access(filepath.Dir(b.output), unix.W_OK); denied != nil { // found now, and not after hours of work
		return fmt.Errorf("write in %s: %w; choose another --output", filepath.Dir(b.output), denied)
	}
	return err
}
