package api

import (
	"strings"
	"time"

	"dataaccelerator/internal/model"
)

// Serve is the standing order to keep a volume's servers running. Unlike
// model.Create it never formats.
const Serve model.Action = "serve"

const helpPrefix = "help_"

// Help returns the standing order to take shares of another host's copy.
func Help(copying model.Action) model.Action { return helpPrefix + copying }

// Helped undoes Help.
func Helped(action model.Action) (model.Action, bool) {
	copying, ok := strings.CutPrefix(string(action), helpPrefix)
	return model.Action(copying), ok
}

// TaskMessage is a letter from or to a task.
type TaskMessage struct {
	Task TaskID `json:"task"`
	model.PeerMessage
}

// MaxMessages bounds the letters that wait in any one place. Beyond it they are dropped, which copies survive.
const MaxMessages = 4096

// Orders change a host's assignment.
type Orders struct {
	// Whole means that buffers not named here have no tasks on this host.
	Whole bool `json:"whole,omitempty"`
	// Term comes with Whole, if controllers take turns. A host obeys none below the highest that it has seen.
	Term int64 `json:"term,omitempty"`
	// Boot is the host's boot id as the controller has stored it. It comes with Whole, and when it changes.
	// A host with another starts no volume's servers and no copy, since its restart has yet to be reckoned with.
	Boot string `json:"boot,omitempty"`
	// Tasks replaces each named buffer's tasks, which run in order. A task that
	// is no longer listed is cancelled; that alone never erases anything.
	Tasks map[model.ID][]Task `json:"tasks"`
	// Site comes with the first orders, and whenever it changes.
	Site     *Site         `json:"site,omitempty"`
	Requests []HostRequest `json:"errands,omitempty"`
	Messages []TaskMessage `json:"mail,omitempty"`
}

// Site is the controller's settings that every host follows.
type Site struct {
	MountRoot    string        `json:"mount_root"`
	CentralRoots []string      `json:"central_roots,omitempty"`
	StallLimit   time.Duration `json:"stall_limit_ns"`
	LingerLimit  time.Duration `json:"linger_limit_ns"`
	// FirstPort to LastPort, on the Servers' addresses, belong to volumes.
	FirstPort int      `json:"first_port,omitempty"`
	LastPort  int      `json:"last_port,omitempty"`
	Servers   []string `json:"servers,omitempty"`
	// Controllers holds the host and port of each.
	Controllers []string `json:"controllers,omitempty"`
	// Operators are free of users' limits on an admin host, as root is.
	Operators []uint32 `json:"operators,omitempty"`
}

// An HostRequest is a piece of administration, done once while its caller waits.
// Each ends with a fresh Inventory; an empty one asks for nothing else.
type HostRequest struct {
	Number int `json:"number"`
	// Adopt is a device's path, to be labelled as Drive.
	Adopt string `json:"adopt,omitempty"`
	Force bool   `json:"force,omitempty"`
	// Identify asks for the Path under which the inventory has a device.
	Identify string `json:"identify,omitempty"`
	// Forget wipes Drive's label.
	Forget bool          `json:"forget,omitempty"`
	Drive  model.DriveID `json:"drive,omitempty"`
	// Examine asks for Findings.
	Examine *Examination `json:"examine,omitempty"`
	// Plan asks how the host makes its part of a volume.
	Plan *model.Volume `json:"plan,omitempty"`
	// Recall asks for a whole Claim.
	Recall model.ID `json:"recall,omitempty"`
	// Queue asks for Slurm's jobs.
	Queue bool   `json:"queue,omitempty"`
	Iperf *Iperf `json:"iperf,omitempty"`
	// Chains and Overlaps each ask for the answer of that name.
	Chains   *ChainRequest `json:"chains,omitempty"`
	Overlaps *OverlapQuery `json:"overlaps,omitempty"`
}

// An Answer ends an errand.
type Answer struct {
	Error    string       `json:"error,omitempty"`
	Findings []Finding    `json:"findings,omitempty"`
	Plan     string       `json:"plan,omitempty"`
	Path     string       `json:"path,omitempty"`
	Claim    *model.Claim `json:"claim,omitempty"`
	// Queue is nil from a host that did not ask Slurm.
	Queue    *Queue       `json:"queue,omitempty"`
	Chains   *ChainAnswer `json:"chains,omitempty"`
	Overlaps []Overlap    `json:"overlaps,omitempty"`
	// Rate is what iperf3 got, in bytes a second.
	Rate model.Size `json:"rate,omitempty"`
	// Clock is the host's, as it finished.
	Clock time.Time `json:"clock"`
}

// A Queue is the ids of all jobs that Slurm knows.
type Queue struct {
	Jobs []string `json:"jobs"`
	// Cluster is that Slurm's name, if it is known.
	Cluster string `json:"cluster,omitempty"`
}

// An Inventory is what a host has.
type Inventory struct {
	model.HostFacts
	Devices []model.Device `json:"devices,omitempty"`
	// Boot differs after each start of its kernel.
	Boot string `json:"boot,omitempty"`
	// Holdings is nil from a release that keeps no claims.
	Holdings *Holdings `json:"holdings,omitempty"`
}

// Holdings are what a host has of buffers, by its own account.
type Holdings struct {
	// Claims are brief, as Claim.On makes them.
	Claims []model.Claim `json:"claims,omitempty"`
	// Attached holds the tokens of the jobs that have mounts.
	Attached []string `json:"attached,omitempty"`
}

// A TaskID names one attempt at one action, or for model.RunMove one move. A host runs each once.
type TaskID struct {
	Buffer  model.ID     `json:"buffer"`
	Action  model.Action `json:"action"`
	Attempt int          `json:"attempt"`
	// Hurry tells a detach not to wait for the job's processes.
	Hurry bool `json:"hurry,omitempty"`
}

// A Task is one host's part of a step.
type Task struct {
	TaskID
	Token string     `json:"token"`
	Owner model.User `json:"owner"`
	// Persistent means that Token is a persistent buffer's name.
	Persistent bool `json:"persistent,omitempty"`
	// Volumes has the buffer's own under "", and those it attaches by name.
	Volumes map[string]model.Volume `json:"volumes,omitempty"`
	// Gauge asks this node, of all the job's, how full the buffer is.
	Gauge bool `json:"gauge,omitempty"`
	// Private asks an attach for the node's private directory.
	Private bool          `json:"private,omitempty"`
	Staging model.Staging `json:"staging,omitzero"`
	Extras  Extras        `json:"extras,omitzero"`
}

// Extras is what a node gives a job beside its mounts.
type Extras struct {
	Cache      *model.Cache      `json:"cache,omitempty"`
	NodeDevice *model.NodeDevice `json:"seat,omitempty"`
	// Objects asks for an S3 gateway.
	Objects bool `json:"objects,omitempty"`
}

// A Report is a host's news since its last one.
type Report struct {
	Results   []Result   `json:"results,omitempty"`
	Inventory *Inventory `json:"inventory,omitempty"`
	Meters    *Meters    `json:"meters,omitempty"`
	// Requests holds the answers by number.
	Requests map[int]Answer `json:"errands,omitempty"`
	Messages []TaskMessage  `json:"mail,omitempty"`
}

// A Result is a task's outcome or, until Done, its progress.
type Result struct {
	Task TaskID `json:"task"`
	Done bool   `json:"done,omitempty"`
	model.Outcome
}

// Meters are a host's readings.
type Meters struct {
	Buffers map[model.ID]model.Reading `json:"buffers,omitempty"`
	Rails   []Traffic                  `json:"rails,omitempty"`
}

// Traffic is the load on one of a server's interfaces.
type Traffic struct {
	Interface string     `json:"interface"`
	Received  model.Size `json:"received_bytes"`
	Sent      model.Size `json:"sent_bytes"`
	// Speed is in bytes a second, or 0 if it is unknown.
	Speed model.Size `json:"speed_bytes_per_second"`
	// Utilisation is the share of that which its busier direction has just used.
	Utilisation float64 `json:"utilisation"`
}

// An Iperf errand starts a listener at each of Serve, or sends to all of Reach at once. Both hold hosts with ports.
type Iperf struct {
	Serve []string `json:"serve,omitempty"`
	Reach []string `json:"reach,omitempty"`
}
