package buffer

import "path"

// The directories at the top of every buffer. Users own only what is below them.
const (
	StripedDir = "global"
	PrivateDir = "private"
)

// JobVariable marks the processes of a job that runs without Slurm; it holds the token.
const JobVariable = "DAC_JOB"

// MountPoint is where a job sees its own buffer, or the persistent one named.
func MountPoint(mountRoot, token, persistent string) string {
	if persistent != "" {
		return path.Join(mountRoot, token+"_persistent_"+persistent)
	}
	return path.Join(mountRoot, token+"_job")
}

// PrivateLink leads, on each node, to that node's private directory.
func PrivateLink(mountRoot, token string) string {
	return MountPoint(mountRoot, token, "") + "_private"
}

// Environment returns a job's variables as KEY=VALUE. It depends on nothing
// that a host knows, because Slurm asks before anything is mounted.
func Environment(mountRoot, token string, r Request) []string {
	striped := func(persistent string) string {
		// Scripts write ${DW_JOB_STRIPED}file, so the slash matters.
		return Location{Persistent: persistent}.Variable() + "=" +
			path.Join(MountPoint(mountRoot, token, persistent), StripedDir) + "/"
	}
	variables := []string{}
	if r.Job.Has(Striped) {
		variables = append(variables, striped(""))
	}
	if r.Job.Has(Private) {
		variables = append(variables, "DW_JOB_PRIVATE="+PrivateLink(mountRoot, token))
	}
	for _, a := range r.Attach {
		variables = append(variables, striped(a.Name))
	}
	return variables
}
