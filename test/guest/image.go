// Package guest boots Debian's kernel under QEMU's software emulation, for
// tests that need what the build machine's kernel may lack. A guest's root is
// this machine's, read-only under an overlay in memory. Guests are joined only
// to each other.
package guest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
)

const (
	// KernelVariable names a directory with boot/ and lib/modules/. The default is /.
	KernelVariable = "DAC_VM_KERNEL"
	// ExtraVariable lists, with colons, directories in which Lustre, BeeGFS or
	// anything else is installed for that kernel, under usr/ and lib/modules/.
	ExtraVariable = "DAC_VM_EXTRA"
)

// initScript hands over to the test binary, which then serves the test's calls.
const initScript = `#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mount -t proc proc /proc
for module in /modules/*; do insmod "$module" || true; done # some are only for other CPUs
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
# An overlay refuses a layer that lies inside another, so the extras come by a second share.
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose extra /extra
mount -t tmpfs -o mode=755 memory /memory
mkdir /memory/upper /memory/work
mount -t overlay -o "lowerdir=$(cat /layers),upperdir=/memory/upper,workdir=/memory/work" root /root
mkdir -p /root/usr/lib/modules
mount --bind "/host$(cat /tree)/lib/modules" /root/usr/lib/modules
mount --bind "/host$(cat /tree)/bin" /root/usr/local/bin
mount -t proc proc /root/proc
mount -t sysfs sys /root/sys
mount -t devtmpfs dev /root/dev
mount -t tmpfs -o mode=755 run /root/run
mount -t tmpfs tmp /root/tmp
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
# The kernel's own calls to modprobe must see this root, so chroot would not do.
exec /bin/switch_root /root /bin/sh -c 'DAC_GUEST=1 guest-agent & wait'
`

// An image is what every guest of a test boots.
type image struct{ dir, kernel, initrd string }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t testing.TB, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return output
}

// Extras returns the directories in ExtraVariable.
func Extras() []string { return filepath.SplitList(os.Getenv(ExtraVariable)) }

// buildImage puts the programs in /usr/local/bin.
func buildImage(t testing.TB, dir string, programs []string) image {
	root, err := filepath.Abs(cmp.Or(os.Getenv(KernelVariable), "/"))
	must(t, err)
	kernels, _ := filepath.Glob(filepath.Join(root, "boot/vmlinuz-*-amd64"))
	if len(kernels) == 0 {
		t.Fatalf("no kernel in %s; install linux-image-amd64, or unpack it and set %s", filepath.Join(root, "boot"), KernelVariable)
	}
	kernel := slices.Max(kernels)
	version := strings.TrimPrefix(filepath.Base(kernel), "vmlinuz-")

	tree := filepath.Join(dir, "tree")
	layers := []string{"/host"}
	modules := filepath.Join(tree, "lib/modules", version)
	must(t, os.MkdirAll(modules, 0o755))
	for _, from := range append([]string{root}, Extras()...) {
		from, err = filepath.Abs(from)
		must(t, err)
		source := filepath.Join(from, "lib/modules", version) + "/."
		if _, err := os.Stat(source); err != nil {
			t.Fatalf("%s has no modules for the kernel %s: %v", from, version, err)
		}
		if exec.Command("cp", "-al", source, modules).Run() != nil { // another file system
			run(t, exec.Command("cp", "-a", "--remove-destination", source, modules))
		}
		if from != root {
			layers = slices.Insert(layers, 0, usrLayer(t, dir, from))
		}
	}
	run(t, exec.Command(need.Program(t, "depmod", "kmod"), "--basedir", tree, version))
	must(t, os.Mkdir(filepath.Join(tree, "bin"), 0o755))
	self, err := os.Executable()
	must(t, err)
	run(t, exec.Command("install", self, filepath.Join(tree, "bin/guest-agent")))
	for _, program := range programs {
		run(t, exec.Command("install", program, filepath.Join(tree, "bin")))
	}
	return image{dir, kernel, buildInitrd(t, dir, tree, version, layers)}
}

// usrLayer returns an overlay's layer with only an installation's usr. Its lib would hide the link /lib.
func usrLayer(t testing.TB, dir, installation string) string {
	layer, err := os.MkdirTemp(dir, "layer-")
	must(t, err)
	must(t, os.Chmod(layer, 0o755))
	run(t, exec.Command("cp", "-a", filepath.Join(installation, "usr"), layer))
	return "/extra/" + filepath.Base(layer)
}

func buildInitrd(t testing.TB, dir, tree, version string, layers []string) string {
	top := filepath.Join(dir, "initrd")
	for _, name := range []string{"bin", "modules", "proc", "host", "extra", "memory", "root"} {
		must(t, os.MkdirAll(filepath.Join(top, name), 0o755))
	}
	run(t, exec.Command("cp", need.Program(t, "busybox", "busybox-static"), filepath.Join(top, "bin")))
	for name, text := range map[string]string{"init": initScript, "tree": tree, "layers": strings.Join(layers, ":")} {
		must(t, os.WriteFile(filepath.Join(top, name), []byte(text), 0o755))
	}
	var paths []string
	plan := run(t, exec.Command("modprobe", "--dirname", tree, "--set-version", version, "--show-depends", "--all",
		"virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p", "overlay", "nvme"))
	for line := range strings.Lines(string(plan)) {
		if words := strings.Fields(line); words[0] == "insmod" && !slices.Contains(paths, words[1]) {
			paths = append(paths, words[1])
			run(t, exec.Command("cp", words[1], fmt.Sprintf("%s/modules/%02d-%s", top, len(paths), filepath.Base(words[1]))))
		}
	}
	archive := exec.Command("sh", "-c", "find . | busybox cpio -o -H newc")
	archive.Dir = top
	must(t, os.WriteFile(top+".cpio", run(t, archive), 0o600))
	return top + ".cpio"
}
