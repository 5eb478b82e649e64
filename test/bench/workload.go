package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/zeebo/xxh3"
)

// A workload fills a new directory with something to copy.
type workload struct {
	name string
	make func(ctx context.Context, dir string) error
	// isTree also puts off removing the copies until the benchmark ends. After
	// many files are removed, ext4 is slow to make new ones for some time.
	isTree bool
}

const largeFileBytes = 2 << 30

var workloads = []workload{
	{"large-file", randomFiles(1, 1, largeFileBytes), false},
	{"small-files", randomFiles(50, 1000, 3901), true},
	{"go-tree", goTree, true},
}

func randomFiles(directories, filesInEach int, size int64) func(context.Context, string) error {
	return func(ctx context.Context, dir string) error {
		random := rand.NewChaCha8([32]byte{})
		for d := range directories {
			sub := filepath.Join(dir, fmt.Sprint("dir", d))
			if err := errors.Join(ctx.Err(), os.MkdirAll(sub, 0o755)); err != nil {
				return err
			}
			for f := range filesInEach {
				file, err := os.Create(filepath.Join(sub, fmt.Sprint("file", f)))
				if err != nil {
					return err
				}
				_, err = io.CopyN(file, random, size)
				if err := errors.Join(err, file.Close()); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func goTree(ctx context.Context, dir string) error {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return fmt.Errorf("find the Go distribution: %w", err)
	}
	// A distribution in the module cache is read-only, and its copies must be removable.
	return command(ctx, "cp", "-RL", "--no-preserve=mode", strings.TrimSpace(string(root))+"/.", dir)
}

// digest reads every file below dir, which also brings it into the page cache,
// and returns a hash of the names and contents.
func digest(dir string) (uint64, error) {
	hash := xxh3.New()
	buf := make([]byte, 1<<20)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		fmt.Fprint(hash, strings.TrimPrefix(path, dir), "\x00")
		_, err = io.CopyBuffer(hash, struct{ io.Reader }{file}, buf) // File.WriteTo would ignore buf
		return err
	})
	return hash.Sum64(), err
}

// command runs a program, and puts its output in the error if it fails.
func command(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, output)
	}
	return nil
}
