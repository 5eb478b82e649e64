package lab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// binDir is where hosts find this project's programs.
	binDir     = "/usr/local/bin"
	systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"
	hostPath   = binDir + ":" + systemPath
)

// A Program is something that a lab needs from the system.
type Program struct{ Name, DebianPackage string }

// Programs lists those that every lab needs.
var Programs = []Program{
	{"ip", "iproute2"}, {"tc", "iproute2"}, {"nft", "nftables"}, {"mkfs.xfs", "xfsprogs"},
	{"munged", "munge"}, {"slurmctld", "slurmctld"}, {"slurmd", "slurmd"}, {"sbatch", "slurm-client"},
	{"mfsmaster", "moosefs-master"}, {"mfschunkserver", "moosefs-chunkserver"}, {"mfsmount", "moosefs-client"},
}

// checkPrograms names every program that the search path lacks.
func (s Spec) checkPrograms(searchPath string) error {
	var names, packages []string
	needed := Programs
	if s.replicated() {
		needed = append(slices.Clip(needed), Etcd)
	}
	if s.Bare {
		needed = append(slices.Clip(needed), Systemd)
	}
	for _, p := range needed {
		if _, err := findProgram(p.Name, searchPath); err != nil {
			names = append(names, p.Name)
			packages = append(packages, p.DebianPackage)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("this machine lacks %s; on Debian, run: apt-get install %s",
		strings.Join(names, ", "), strings.Join(slices.Compact(packages), " "))
}

// findProgram is exec.LookPath for a search path other than this process's.
func findProgram(name, searchPath string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(searchPath) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", fmt.Errorf("%q is not in %s: %w", name, searchPath, os.ErrNotExist)
}

// copyBinaries takes dacd and dacctl from beside daclab, where the lab's users may be unable to go.
func (l *Lab) copyBinaries() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, name := range []string{"dacd", "dacctl"} {
		if err := copyProgram(filepath.Join(filepath.Dir(self), name), l.path("bin", name)); err != nil {
			return fmt.Errorf("%w; daclab needs dacd and dacctl beside it, as make build leaves them", err)
		}
	}
	if gateway, err := exec.LookPath(binDir + "/versitygw"); err == nil { // only jobs with objects need it
		return copyProgram(gateway, l.path("bin", "versitygw"))
	}
	return nil
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	if _, err := io.Copy(target, source); err != nil {
		target.Close()
		return err
	}
	return target.Close()
}
