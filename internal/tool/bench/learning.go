package bench

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	sampleBytes = 128 << 10
	epochs      = 3
)

// learning stages a data set in, reads it in shuffled epochs, and then has every process read the first process's files at once.
func (t trial) learning() (results []Result, err error) {
	source := t
	source.Dir, err = os.MkdirTemp(t.Central, "dac-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(source.Dir)) }()
	if _, err := source.fio("make", t.smallFiles(sampleBytes, "--rw=write", "--create_on_open=1")); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := t.Stage(t.ctx, source.Dir, t.Dir); err != nil {
		return nil, fmt.Errorf("stage the data set: %w", err)
	}
	results = append(results, Result{Operation: "stage", Value: time.Since(began).Seconds(), Unit: seconds})
	read := func(phase string, seed int, subdirectory string) error {
		options := t.smallFiles(sampleBytes, "--rw=read", "--allow_file_create=0", "--file_service_type=random", fmt.Sprint("--randseed=", seed))
		t.rotation++
		total, err := t.fio(strings.ReplaceAll(phase, " ", ""), func(first int) []string {
			return append(options(first), fmt.Sprintf("--filename_format=%d.$jobnum/%s$filenum", first, subdirectory))
		})
		if want := float64(t.filesEach() * t.processes); err == nil && total.operations != want {
			err = fmt.Errorf("%s read %g of %g files", phase, total.operations, want)
		}
		results = append(results, Result{Operation: phase, Value: total.seconds, Unit: seconds})
		return err
	}
	for epoch := 1; epoch <= epochs; epoch++ {
		if err := read(fmt.Sprint("epoch ", epoch), epoch, ""); err != nil {
			return nil, err
		}
	}
	err = read("serve", epochs+1, "../0.0/") // fio gives no two processes a file under one name
	return results, err
}
