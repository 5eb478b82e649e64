package model

import (
	"fmt"
	"hash/crc32"
	"path"
	"strconv"
)

// JobVariable marks the processes of a job that runs without Slurm; it holds the token.
const JobVariable = "DAC_JOB"

// CheckpointVariable holds the directory of a job's checkpoints.
const CheckpointVariable = "DW_JOB_CHECKPOINTS"

// The S3 bucket that shows a job's striped tree.
const (
	Bucket = "buffer"
	Region = "us-east-1"
)

// GatewayAddress is where each of a job's nodes serves its bucket. It is known before
// the nodes are: a loopback address of the job's own, and a port that only root can take.
func GatewayAddress(token string) string {
	const port, hosts = 742, 1<<24 - 1<<17 // all but 127.0 and 127.255
	number, err := strconv.ParseUint(token, 10, 64)
	if err != nil {
		number = uint64(crc32.ChecksumIEEE([]byte(token)))
	}
	n := 1<<16 + number%hosts
	return fmt.Sprintf("127.%d.%d.%d:%d", n>>16, n>>8&255, n&255, port)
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
	cache := Beside(mountRoot, token, CacheThing) + "/"
	switch {
	case !r.Job.Has(Striped):
	case r.Job.Cached != "":
		variables = append(variables, "DW_JOB_STRIPED_CACHE="+cache)
	default:
		variables = append(variables, striped(""))
	}
	if r.Job.Has(LoadBalance) {
		variables = append(variables, "DW_JOB_LDBAL_CACHE="+cache)
	}
	if r.Job.Has(Block) {
		variables = append(variables, "DW_JOB_BLOCK="+Beside(mountRoot, token, BlockThing))
	}
	if r.Job.Has(Object) {
		endpoint := "http://" + GatewayAddress(token)
		variables = append(variables, "DW_JOB_BUCKET="+Bucket, "AWS_ENDPOINT_URL="+endpoint, "AWS_REGION="+Region, "AWS_DEFAULT_REGION="+Region,
			"AWS_SHARED_CREDENTIALS_FILE="+Beside(mountRoot, token, CredentialsThing))
	}
	if c := r.Checkpoint; c != nil {
		variables = append(variables, CheckpointVariable+"="+path.Join(MountPoint(mountRoot, token, c.Source.Persistent), StripedDir, c.Source.Path))
	}
	if r.Job.Has(Private) {
		variables = append(variables, "DW_JOB_PRIVATE="+PrivateLink(mountRoot, token))
	}
	for _, a := range r.Attach {
		variables = append(variables, striped(a.Name))
	}
	return variables
}
