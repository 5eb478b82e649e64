//go:build install

// Package install_test installs what make package has built in a clean Debian.
package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/test/rig"
)

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = rig.Root(t)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return strings.TrimSpace(string(output))
}

// inRoot runs a script in a Debian, with a mount and process table of its own. Each of lent is shown there read-only.
func inRoot(t *testing.T, root, script string, lent ...string) string {
	t.Helper()
	return run(t, "unshare", append([]string{"--mount", "--pid", "--fork", "--net", "sh", "-ec", `root=$0 script=$1; shift
		mount -t proc proc "$root/proc"
		for dir; do mkdir -p "$root$dir"; mount --bind -o ro "$dir" "$root$dir"; done
		exec env -i PATH=/usr/sbin:/usr/bin "$(command -v chroot)" "$root" bash -ec "$script"`, root, script}, lent...)...)
}

// example runs one as the user ada, and checks its result.
func example(prefix string) string {
	return `su - ada -c 'set -e; cd "$(mktemp -d)"; mkdir input; echo text >input/a
		` + prefix + `/bin/dacctl run ` + prefix + `/share/data-accelerator/examples/checksum.sh
		cd input; cksum ./a | cmp - ../results/checksums'`
}

func TestInACleanDebian(t *testing.T) {
	need.Root(t)
	root, checkout := t.TempDir(), rig.Root(t)
	version := run(t, "scripts/version.sh")
	run(t, "unshare", append([]string{
		"--mount", need.Program(t, "debootstrap", "debootstrap"), "--variant=minbase", "--include=git,make,man-db,systemd", "bookworm", root,
	}, strings.Fields(os.Getenv("MIRROR"))...)...)
	inRoot(t, root, "chmod 755 /; useradd --create-home --shell /bin/bash ada")

	t.Run("the deb", func(t *testing.T) {
		dist := filepath.Join(checkout, "dist")
		deb := filepath.Join(dist, "data-accelerator_"+version+"_"+runtime.GOARCH+".deb")
		inRoot(t, root, "dpkg -i "+deb, dist)
		if got := inRoot(t, root, "dacctl version"); got != "dacctl "+version {
			t.Errorf("the version is %q, want %s", got, version)
		}
		inRoot(t, root, example("/usr"))
		inRoot(t, root, `dacd check; man dacctl-run | grep kill-wait; man 5 dacd.toml | grep central_roots
			. /usr/share/bash-completion/completions/dacctl; complete -p dacctl; grep '"/usr/bin/dacctl"' /usr/share/data-accelerator/burst_buffer.lua
			grep '"/usr/bin/dacctl"' /usr/share/data-accelerator/job_submit.lua`)
		if complaints := inRoot(t, root, "systemd-analyze verify /usr/lib/systemd/system/dacd*.service"); complaints != "" {
			t.Error(complaints)
		}
		inRoot(t, root, "echo '# mine' >>/etc/dac/dacd.toml; dpkg -i "+deb+"; grep -x '# mine' /etc/dac/dacd.toml", dist)
		if left := inRoot(t, root, "dpkg --purge data-accelerator >/dev/null; find /usr /etc -name 'dacd*' -o -name 'dacctl*' -o -name data-accelerator"); left != "" {
			t.Errorf("these are left: %s", left)
		}
	})

	t.Run("a clone, as an ordinary user", func(t *testing.T) {
		origin, modules := rig.Self().TempDir(t), rig.Self().TempDir(t)
		run(t, "git", "clone", "--quiet", "--bare", checkout, origin)
		// This machine's downloaded modules serve as the proxy, since the root has no network.
		goRoot, downloads := run(t, "go", "env", "GOROOT"), run(t, "go", "env", "GOMODCACHE")+"/cache/download"
		run(t, "sh", "-ec", `go mod download; cp -al "$0/." "$1" || cp -a "$0/." "$1"`, downloads, modules)
		inRoot(t, root, `su - ada -c 'set -e; export PATH=`+goRoot+`/bin:$PATH GOPROXY=file://`+modules+`
			git config --global safe.directory "*"; git clone --quiet file://`+origin+` source
			make -C source install PREFIX="$HOME/.local"; rm -rf source'`, origin, modules, goRoot)
		inRoot(t, root, example("/home/ada/.local"))
	})
}

func TestTheRPM(t *testing.T) {
	need.Root(t)
	rpm, root := need.Program(t, "rpm", "rpm"), t.TempDir()
	version := run(t, "scripts/version.sh")
	file := "dist/data-accelerator-" + version + "-1." + run(t, "uname", "-m") + ".rpm"
	run(t, rpm, "--root", root, "--install", "--nodeps", "--noscripts", file)
	if got := run(t, root+"/usr/bin/dacctl", "version"); got != "dacctl "+version {
		t.Errorf("the version is %q, want %s", got, version)
	}
	if got := run(t, rpm, "--query", "--configfiles", "--package", file); !strings.HasSuffix(got, "/etc/dac/dacd.toml") {
		t.Errorf("its configuration files are %q", got)
	}
	// rpm refuses a package that owns a system directory with another mode.
	for path := range strings.Lines(run(t, rpm, "--query", "--list", "--package", file)) {
		if strings.HasPrefix(path, "/") && !strings.Contains(path, "/dac") && !strings.Contains(path, "_dac") && !strings.Contains(path, "/data-accelerator") {
			t.Errorf("it owns %s", path)
		}
	}
}
