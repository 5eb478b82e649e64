package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// A bare host's first process becomes the machine's systemd. That gets none of the machine's
// units, which would set the clock, load modules and the like, and cannot change the kernel's settings.

const (
	systemdPath = "/usr/lib/systemd/systemd"
	unitDir     = "/usr/lib/systemd/system"
)

// Systemd is what a bare lab needs beside the Programs.
var Systemd = Program{"systemctl", "systemd"}

func (s Spec) bootsSystemd(h host) bool { return s.Bare && h != fabric }

func (b *rootBuilder) addSystemd(h host) {
	for _, dir := range []string{"/usr", "/var/lib/dpkg", "/var/lib/apt"} {
		if exists(dir) {
			b.overlay(dir)
		}
	}
	for _, dir := range []string{
		unitDir, "/etc/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd/system-generators", "/usr/lib/systemd/system.conf.d", binDir,
	} {
		b.mount(dir, "tmpfs", "mode=755")
	}
	b.dir("/var/cache/apt/archives/partial", 0o755)
	for _, name := range []string{"statoverride", "triggers/File"} { // they need accounts that a host lacks
		b.file("/var/lib/dpkg/"+name, "", 0o644)
	}
	b.file("/etc/machine-id", "", 0o444)
	b.addUnits(h)

	b.mount("/sys/fs/cgroup", "cgroup2", "")
	b.makeReadOnly("/sys")
	b.bindReadOnly("/proc/sys", "proc/sys")
	b.bindReadOnly(bootIDPath, "run/boot_id")
	for _, device := range []string{"/dev/console", "/dev/kmsg", "/dev/tty0"} {
		if exists(device) {
			b.bind(device, os.DevNull)
		}
	}
}

func (b *rootBuilder) addUnits(h host) {
	unit := func(name, text string) { b.file(filepath.Join(unitDir, name), text, 0o644) }
	service := func(name, command string) {
		unit(name+".service", fmt.Sprintf("[Service]\nExecStart=%s\nRestart=always\nStandardOutput=append:%s/%s.log\n", command, logDir, name))
		b.link(filepath.Join(unitDir, "multi-user.target.wants", name+".service"), "../"+name+".service")
	}
	for _, name := range []string{"basic", "multi-user", "network-online", "shutdown"} {
		unit(name+".target", "[Unit]\n")
	}
	unit("sysinit.target", "[Unit]\nWants=systemd-journald.service\nAfter=systemd-journald.service\n")
	unit("systemd-journald.socket", "[Unit]\nDefaultDependencies=no\n[Socket]\nPassCredentials=yes\n"+
		"ListenStream=/run/systemd/journal/stdout\nListenDatagram=/run/systemd/journal/socket\n")
	unit("systemd-journald.service", "[Unit]\nDefaultDependencies=no\nRequires=systemd-journald.socket\nAfter=systemd-journald.socket\n"+
		"[Service]\nType=notify\nExecStart="+systemdPath+"-journald\nStandardOutput=null\n")
	b.file("/etc/systemd/journald.conf", "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\nForwardToWall=no\n", 0o644)
	b.dir(filepath.Join(unitDir, "multi-user.target.wants"), 0o755)
	service("munged", "munged --foreground --seed-file=/run/munge/seed")
	switch {
	case h == controller:
		service("slurmctld", "slurmctld -D")
	case h.kind == computeKind:
		service("slurmd", "slurmd -D")
	}
}

// becomeSystemd leaves the drives' descriptors with a child, since systemd closes those that it inherits.
func becomeSystemd(drives int) error {
	holder := exec.Command("sleep", "2147483647")
	for i := range drives {
		holder.ExtraFiles = append(holder.ExtraFiles, os.NewFile(uintptr(firstExtraFile+i), "drive"))
	}
	if err := holder.Start(); err != nil {
		return err
	}
	fmt.Println()
	return syscall.Exec(systemdPath, []string{"systemd", "--unit=multi-user.target"}, []string{"container=daclab"})
}
