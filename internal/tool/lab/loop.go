package lab

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/loop"
)

// loopsOn returns the names of the loop devices whose images are under dir.
func loopsOn(dir string) []string {
	devices, _ := os.ReadDir("/sys/block") // without it none was attached
	var names []string
	for _, device := range devices {
		if strings.HasPrefix(loop.BackingFile(device.Name()), dir+"/") {
			names = append(names, device.Name())
		}
	}
	return names
}

// releaseLoops returns when no image under dir has a loop device.
func releaseLoops(ctx context.Context, dir string) error {
	return await(ctx, "the drives to be detached", func(context.Context) error {
		for _, name := range loopsOn(dir) {
			detachLoop(name, dir)
		}
		if left := loopsOn(dir); len(left) > 0 {
			return fmt.Errorf("something outside the lab uses %s; unmount or close it, and try again", strings.Join(left, ", "))
		}
		return nil
	})
}

// detachLoop leaves it to its caller to see whether the device went.
func detachLoop(name, dir string) {
	device, err := os.Open("/dev/" + name)
	if err != nil {
		return
	}
	defer device.Close()
	// The backing file is checked while the device is open, since nobody else can then be given the device.
	if strings.HasPrefix(loop.BackingFile(name), dir+"/") {
		_ = unix.IoctlSetInt(int(device.Fd()), unix.LOOP_CLR_FD, 0)
	}
}
