package drive

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/buffer"
)

// facts returns what the kernel knows of d, without asking the drive.
func (d disk) facts() buffer.Device {
	size := d.sys.size("size")
	return buffer.Device{
		Path: d.path, Serial: d.sys.serial(), Model: d.sys.text("device/model"), Size: size, NUMA: d.sys.numaNode(),
		Start: margin, Length: max(size/buffer.MiB*buffer.MiB-2*margin, 0),
		MaxSlices: max(d.sys.integer("ext_range")-1, 0),
	}
}

func (s sysfs) serial() string {
	const header = 4 // of SCSI's serial number page
	page := s.raw("device/vpd_pg80")
	return cmp.Or(s.text("device/serial"), s.text("serial"), printable(page[min(header, len(page)):]))
}

// numaNode asks the nearest ancestor that knows. With NVMe multipath the disk
// is virtual, and its controllers are listed beside it.
func (s sysfs) numaNode() int {
	candidates := s.having("device/nvme*", "numa_node")
	for dir := string(s); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		candidates = append(candidates, sysfs(dir))
	}
	for _, c := range candidates {
		if c.text("numa_node") != "" {
			return c.integer("numa_node")
		}
	}
	return -1
}

// nvmeCommand is the kernel's struct nvme_passthru_cmd.
type nvmeCommand struct {
	opcode     uint8
	_          [3]uint8
	namespace  uint32
	_          [4]uint32
	data       uint64
	_          uint32
	dataLength uint32
	dword10    uint32
	_          [7]uint32
}

// wear returns the Percentage Used in an NVMe drive's health log, or 0.
func (d disk) wear(f *os.File) int {
	const (
		adminCommand     = 0xc0484e41 // NVME_IOCTL_ADMIN_CMD
		getLogPage       = 0x02
		healthLog        = 0x02
		retainEvents     = 1 << 15 // leaves warnings for the site's own monitoring
		allNamespaces    = 0xffffffff
		logSize          = 512
		percentageUsedAt = 5
	)
	if !strings.HasPrefix(d.sys.name(), "nvme") {
		return 0
	}
	// The command holds the address as a number, so the memory must not be Go's.
	log, err := unix.Mmap(-1, 0, logSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Munmap(log) }()
	command := nvmeCommand{
		opcode: getLogPage, namespace: allNamespaces, dword10: (logSize/4-1)<<16 | retainEvents | healthLog,
		data: uint64(uintptr(unsafe.Pointer(&log[0]))), dataLength: logSize,
	}
	if ioctl(f, adminCommand, unsafe.Pointer(&command)) != nil {
		return 0
	}
	return int(log[percentageUsedAt])
}
