package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/loop"
)

// boot returns when the host has its drives, links and files.
func (l *Lab) boot(ctx context.Context, h host) error {
	cmd := helper(InitArgument, l.dir, h.name)
	cmd.SysProcAttr.Cloneflags = hostNamespaces
	if l.bootsSystemd(h) {
		cgroup, err := l.openCgroup(h)
		if err != nil {
			return err
		}
		defer cgroup.Close()
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWCGROUP
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(cgroup.Fd())
	}
	for _, name := range l.driveNames(h) {
		device, err := l.attachDrive(h, name)
		if err != nil {
			return err
		}
		defer device.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, device)
	}
	log, err := openLog(l.hostPath(h, "log"), "init")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	booted, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	defer booted.Close()
	if err := l.startHelper(h.name, cmd, func() error { return l.connect(ctx, h, cmd.Process.Pid) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { booted.Close() })()
	if _, err := io.ReadFull(booted, make([]byte, 1)); err != nil {
		return fmt.Errorf("%s did not boot", h.name)
	}
	return nil
}

// attachDrive gives a drive another device than last time, as a reboot may.
func (l *Lab) attachDrive(h host, name string) (*os.File, error) {
	link := l.hostPath(h, "devices", name)
	last, _ := os.Readlink(link) // there is none at the first boot
	device, err := loop.Attach(l.hostPath(h, "drives", name), loop.Window{Avoid: last})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(link), os.Symlink(device.Name(), link)); err != nil {
		device.Close()
		return nil, err
	}
	return device, nil
}

// devices returns the paths that a running host's drives have, the spare ones last.
func (l *Lab) devices(h host) ([]string, error) {
	var paths []string
	for _, name := range l.driveNames(h) {
		path, err := os.Readlink(l.hostPath(h, "devices", name))
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
