package device

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"dataaccelerator/internal/service"
)

// swapPrefix begins the name of a swap's device node, which is unique among all that share a kernel.
const swapPrefix = "dac-swap-"

var (
	mkswap  = service.Program{Name: "mkswap", Package: "util-linux", Dir: "/sbin"}
	swapon  = service.Program{Name: "swapon", Package: "mount", Dir: "/sbin"}
	swapoff = service.Program{Name: "swapoff", Package: "mount", Dir: "/sbin"}
)

// A swapError means that the job's swap may still be on. The node would lose pages of any process if the buffer went.
type swapError struct{ cause error }

func (e swapError) Error() string   { return "the job's swap cannot be turned off: " + e.cause.Error() }
func (e swapError) Unwrap() []error { return []error{service.ErrInUse, e.cause} }

// Swaps lists the device nodes of all jobs' swaps that are on.
func Swaps() (paths []string, err error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	swaps, err := proc.Swaps()
	if errors.Is(err, fs.ErrNotExist) { // a kernel without swap
		return nil, nil
	}
	for _, s := range swaps {
		if strings.HasPrefix(filepath.Base(s.Filename), swapPrefix) {
			paths = append(paths, strings.ReplaceAll(s.Filename, `\040`, " "))
		}
	}
	return paths, err
}

func swapIsOn(node string) (bool, error) {
	swaps, err := Swaps()
	return slices.ContainsFunc(swaps, func(path string) bool { return filepath.Base(path) == filepath.Base(node) }), err
}

func turnSwapOn(ctx context.Context, n service.Node, open func() (*os.File, error)) error {
	node := filepath.Join(nodesDir(n), swapPrefix+string(n.Buffer)+"-"+n.Name)
	if on, err := swapIsOn(node); on || err != nil {
		return err
	}
	device, err := open()
	if err != nil {
		return fmt.Errorf("get the swap device: %w", err)
	}
	defer device.Close()
	if err := makeNode(node, device); err != nil {
		return err
	}
	if err := n.Execute(ctx, mkswap, node); err != nil {
		return err
	}
	return n.Execute(ctx, swapon, "--priority", "100", node)
}

// turnSwapOff does nothing to a device node that is not swapped to.
func turnSwapOff(ctx context.Context, n service.Node, node string) error {
	on, err := swapIsOn(node)
	if on {
		err = n.Execute(ctx, swapoff, node)
	}
	if err != nil {
		return swapError{err}
	}
	return nil
}
