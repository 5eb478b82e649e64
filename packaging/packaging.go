// Package packaging holds the files that are installed beside the programs.
package packaging

import (
	_ "embed"
	"strings"
)

//go:embed burst_buffer.lua
var burstBufferLua string

//go:embed job_submit.lua
var jobSubmitLua string

// JobSubmitLua returns the filter for Slurm's job_submit/lua plugin, set to run the dacctl at this path.
func JobSubmitLua(dacctl string) string {
	return strings.Replace(jobSubmitLua, "/usr/local/bin/dacctl", dacctl, 1)
}

// BurstBufferLua returns the script for Slurm's burst_buffer/lua plugin, set to run the dacctl at this path.
func BurstBufferLua(dacctl string) string {
	return strings.Replace(burstBufferLua, "/usr/local/bin/dacctl", dacctl, 1)
}
