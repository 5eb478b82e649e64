package bench

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// A fioTotal is what all processes of one phase did together.
type fioTotal struct {
	bytes, operations, seconds float64
	// waited is the sum of the operations' latencies, in seconds.
	waited float64
	// began and ended span all nodes, which do not start together. They are seconds on their clocks.
	began, ended float64
}

func (t fioTotal) bandwidth(operation string) Result {
	return Result{Operation: operation, Value: t.bytes / t.seconds / 1e6, Unit: megabytes}
}

func (t fioTotal) rate(operation string) Result {
	return Result{Operation: operation, Value: t.operations / t.seconds, Unit: operations}
}

// add takes in one node's JSON, before which fio may print remarks.
func (t *fioTotal) add(output []byte) error {
	type direction struct {
		Bytes      float64                `json:"io_bytes"`
		Operations float64                `json:"total_ios"`
		Millis     float64                `json:"runtime"`
		Latency    struct{ Mean float64 } `json:"lat_ns"`
	}
	var report struct {
		Ended float64 `json:"timestamp_ms"`
		Jobs  []struct {
			Error       int
			Read, Write direction
		}
	}
	_, text, _ := bytes.Cut(append([]byte("\n"), output...), []byte("\n{"))
	if err := json.NewDecoder(bytes.NewReader(append([]byte("{"), text...))).Decode(&report); err != nil || len(report.Jobs) == 0 {
		return fmt.Errorf("fio printed no result: %.200q", output)
	}
	for _, job := range report.Jobs {
		if job.Error != 0 {
			return fmt.Errorf("fio failed: %w", syscall.Errno(job.Error))
		}
		for _, d := range []direction{job.Read, job.Write} {
			t.bytes += d.Bytes
			t.operations += d.Operations
			t.waited += d.Operations * d.Latency.Mean / 1e9
			began := (report.Ended - max(d.Millis, 1)) / 1000
			t.began = min(cmp.Or(t.began, began), began)
			t.ended = max(t.ended, report.Ended/1000)
			t.seconds = t.ended - t.began
		}
	}
	if t.operations <= 0 {
		return errors.New("fio did nothing")
	}
	return nil
}

// fio runs one phase on all nodes at once. Each node's options come from its first process's rank.
// The time is from the first start to the last end.
func (t trial) fio(step string, options func(first int) []string) (total fioTotal, _ error) {
	var mu sync.Mutex
	var nodes errgroup.Group
	count := min(max(len(t.Nodes), 1), t.processes)
	for node := range count {
		first, next := node*t.processes/count, (node+1)*t.processes/count
		args := []string{"fio", "--output-format=json", "--name=bench", "--group_reporting", fmt.Sprint("--numjobs=", next-first)}
		args = append(args, options(first)...)
		if len(t.Nodes) > 1 {
			// The second phase on a node must not be served by what the first left in its cache.
			host := t.Nodes[(node+t.rotation)%len(t.Nodes)]
			args = append([]string{"srun", "--nodes=1", "--ntasks=1", "--overlap", "--whole", "--cpu-bind=none", "--nodelist=" + host}, args...)
		}
		nodes.Go(func() error {
			output, err := t.output(fmt.Sprint(step, "-", node), args...)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				return err
			}
			return total.add(output)
		})
	}
	err := nodes.Wait()
	return total, err
}

func (t trial) direct() string {
	if t.Buffered {
		return "--direct=0"
	}
	return "--direct=1"
}

// perProcess gives each process a file of its own, with its flush and close timed.
func (t trial) perProcess(more ...string) func(int) []string {
	return func(first int) []string {
		return append([]string{
			fmt.Sprintf("--filename_format=%d.$jobnum", first), fmt.Sprint("--size=", int64(t.bytesEach())),
			t.direct(), "--fallocate=none", "--end_fsync=1",
		}, more...)
	}
}

func (t trial) timed() []string { return []string{"--time_based", fmt.Sprint("--runtime=", t.Seconds)} }

func (t trial) writeAndRead(options func(rw string) func(int) []string) ([]Result, error) {
	written, err := t.fio("write", options("--rw=write"))
	if err != nil {
		return nil, err
	}
	t.rotation++
	read, err := t.fio("read", options("--rw=read"))
	return []Result{written.bandwidth("write"), read.bandwidth("read")}, err
}

func (t trial) fioSequential() ([]Result, error) {
	return t.writeAndRead(func(rw string) func(int) []string { return t.perProcess(rw, "--bs=1M") })
}

func (t trial) fioShared() ([]Result, error) {
	// With the file whole already, no node makes it anew under another.
	file, err := os.Create(filepath.Join(t.Dir, "shared"))
	if err != nil {
		return nil, err
	}
	size := int64(t.bytesEach())
	if err := errors.Join(file.Truncate(size*int64(t.processes)), file.Close()); err != nil {
		return nil, err
	}
	return t.writeAndRead(func(rw string) func(int) []string {
		return func(first int) []string {
			return []string{
				"--filename=shared", rw, "--bs=1M", t.direct(), "--fallocate=none", "--end_fsync=1", "--allow_file_create=0",
				fmt.Sprint("--size=", size), fmt.Sprint("--offset=", int64(first)*size), fmt.Sprint("--offset_increment=", size),
			}
		}
	})
}

func (t trial) layOut() error {
	_, err := t.fio("fill", t.perProcess("--rw=write", "--bs=1M"))
	return err
}

func (t trial) fioRandom() (results []Result, _ error) {
	if err := t.layOut(); err != nil {
		return nil, err
	}
	for _, operation := range []string{"write", "read"} {
		t.rotation++
		total, err := t.fio(operation, t.perProcess(append(t.timed(), "--rw=rand"+operation, "--bs=4k")...))
		if err != nil {
			return nil, err
		}
		results = append(results, total.rate(operation))
	}
	return results, nil
}

// smallFiles gives each process a directory of files of one size, which it opens one at a time.
func (t trial) smallFiles(size int, more ...string) func(int) []string {
	return func(first int) []string {
		return slices.Concat([]string{
			fmt.Sprintf("--filename_format=%d.$jobnum/$filenum", first), fmt.Sprint("--nrfiles=", t.filesEach()),
			fmt.Sprint("--filesize=", size), fmt.Sprint("--bs=", size),
			"--openfiles=1", "--fallocate=none", "--file_service_type=sequential",
		}, more)
	}
}

// fioMetadata has files of 4 KiB, since fio cannot read an empty one.
func (t trial) fioMetadata() (results []Result, _ error) {
	for _, phase := range []struct {
		name    string
		options []string
	}{
		{"create", []string{"--rw=write", "--create_on_open=1"}}, {"stat", []string{"--ioengine=filestat"}},
		{"read", []string{"--rw=read"}}, {"remove", []string{"--ioengine=filedelete"}},
	} {
		total, err := t.fio(phase.name, t.smallFiles(4096, phase.options...))
		if err != nil {
			return nil, err
		}
		results = append(results, total.rate(phase.name))
		t.rotation++
	}
	return results, nil
}
