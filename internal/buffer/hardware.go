package buffer

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"time"
)

// A Role is something that a host's certificate lets it do.
type Role string

// The roles.
const (
	ControllerRole Role = "controller" // keeps the records; implies AdminRole
	AdminRole      Role = "admin"      // administers, and speaks for Slurm
	StorageRole    Role = "storage"    // serves slices and copies
	ComputeRole    Role = "compute"    // mounts, and speaks for the jobs that it runs
	LoginRole      Role = "login"      // speaks for any user, with that user's rights
)

// Roles lists every role.
var Roles = []Role{ControllerRole, AdminRole, StorageRole, ComputeRole, LoginRole}

// NamePattern is the rule for naming a host, a pool or a switch. It keeps names safe in paths and keys.
var NamePattern = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._-]{0,63}$`)

// A Host is the record of one member of the cluster.
type Host struct {
	Name string `json:"name"`
	// Enrolment is new at each join, so a removed host's certificate stays void.
	Enrolment string    `json:"enrolment"`
	Roles     []Role    `json:"roles"`
	Joined    time.Time `json:"joined"`
	// Drained keeps new buffers off the host's drives.
	Drained bool `json:"drained,omitempty"`
	// Boot is its kernel's, as last reported.
	Boot string `json:"boot,omitempty"`
	// Link is the bytes a second that iperf3 last got through its network.
	Link Size `json:"link_bytes_per_second,omitempty"`
	HostFacts
}

// HostFacts is what a host says of itself.
type HostFacts struct {
	// Address is the IP address that its file system traffic uses.
	Address string `json:"address,omitempty"`
	Switch  string `json:"switch,omitempty"`
	// Memory is how much its file system servers may use.
	Memory Size `json:"memory_bytes,omitempty"`
	// Rails, if it has any, carry its slices' traffic in place of Address.
	Rails []Rail `json:"rails,omitempty"`
	// LNet is the Lustre network that it is on. Empty means tcp.
	LNet string `json:"lnet,omitempty"`
	// Fabrics means that its kernel can do its roles' part in NVMe/TCP.
	Fabrics bool `json:"nvme_tcp,omitempty"`
	// Listen is the host and port at which a controller serves while it leads.
	Listen string `json:"listen,omitempty"`
}

// LNetPattern is the rule for naming a Lustre network, in the spelling that LNet prints.
var LNetPattern = regexp.MustCompile(`^(tcp|o2ib)([1-9][0-9]{0,3})?$`)

// NIDs lists the addresses on which the host serves Lustre.
func (f HostFacts) NIDs() []string {
	suffix := "@" + cmp.Or(f.LNet, "tcp")
	if len(f.Rails) == 0 {
		return []string{f.Address + suffix}
	}
	var nids []string
	for _, r := range f.Rails {
		nids = append(nids, r.Address+suffix)
	}
	return nids
}

// A Rail is one of a server's network interfaces.
type Rail struct {
	Interface string `json:"interface"`
	Address   string `json:"address"`
	// NUMA is its zone, or -1 if the kernel does not say.
	NUMA int `json:"numa"`
}

// Addresses lists every address that the host may serve on, or connect from.
func (f HostFacts) Addresses() []string {
	var all []string
	if f.Address != "" {
		all = append(all, f.Address)
	}
	for _, r := range f.Rails {
		if r.Address != f.Address {
			all = append(all, r.Address)
		}
	}
	return all
}

// Is reports whether h has the role.
func (h *Host) Is(r Role) bool { return slices.Contains(h.Roles, r) }

// A DriveID is the identity in an adopted drive's label.
type DriveID string

// A Device is a block device as its host sees it.
type Device struct {
	// ID is set if the device has this cluster's label.
	ID     DriveID `json:"id,omitempty"`
	Path   string  `json:"path"`
	Serial string  `json:"serial,omitempty"`
	Model  string  `json:"model,omitempty"`
	Size   Size    `json:"size_bytes"`
	// NUMA is the device's node, or -1 if the kernel does not say.
	NUMA int `json:"numa"`
	// Wear is the percentage of its rated life that is used, or 0 if unknown.
	Wear int `json:"wear_percent,omitempty"`
	// Warning is what its own health log warns of, and MediaErrors what it counts.
	Warning     string `json:"warning,omitempty"`
	MediaErrors uint64 `json:"media_errors,omitempty"`
	// Start and Length bound the bytes that slices may use. Both are whole MiB.
	Start  Size `json:"start_bytes,omitempty"`
	Length Size `json:"length_bytes,omitempty"`
	// MaxSlices is the kernel's limit on its partitions.
	MaxSlices int `json:"max_slices,omitempty"`
	// Obstacle says why it would not be adopted unforced.
	Obstacle string `json:"obstacle,omitempty"`
}

// A Drive is the record of an adopted device.
type Drive struct {
	Device
	Host    string `json:"host"`
	Pool    string `json:"pool"`
	Drained bool   `json:"drained,omitempty"`
	// Missing means that its host no longer finds the label.
	Missing bool `json:"missing,omitempty"`
	// Fault quarantines it. Its slices then go unerased, so only adopting it again puts it back in service.
	Fault string `json:"fault,omitempty"`
}

// InService reports whether d may take new slices.
func (d *Drive) InService() bool { return !d.Drained && !d.Missing && d.Fault == "" && d.Warning == "" }

// What a probe finds of a drive.
var (
	ErrDriveFailed = errors.New("the drive has failed")
	ErrDriveAbsent = errors.New("no device has its label")
)

// A Cost is what a backend needs beside the usable bytes.
type Cost struct {
	// MinSlice is the smallest usable slice. No pool's grain is below it.
	MinSlice Size
	// A slice needs Overhead, and OverheadPerMille of its usable size, on top.
	Overhead         Size
	OverheadPerMille int
	// VolumeMemory and VolumePorts are needed on the host of the first slice.
	VolumeMemory Size
	VolumePorts  int
	// SliceMemory is needed for each slice, but for at most MaxDaemons of the
	// slices that a host is given at one time. Zero means all of them.
	SliceMemory Size
	MaxDaemons  int
	// Meta is the part of Overhead that up to MaxMetas slices give to a partition for metadata.
	Meta     Size
	MaxMetas int
	// InodeBytes is what one file takes of that partition, if that limits their number.
	InodeBytes Size
	// Managed means that volumes need a Manager.
	Managed bool
}

// InodesPerGrain returns how many files each grain can hold, or 0 if there is no such limit.
func (c Cost) InodesPerGrain() int64 {
	if c.InodeBytes == 0 {
		return 0
	}
	return int64(c.Meta / c.InodeBytes)
}
