// Package packaging holds the files that are installed beside the programs.
package packaging

import _ "embed"

// BurstBufferLua is the script for Slurm's burst_buffer/lua plugin. It belongs
// beside slurm.conf, and runs /usr/local/bin/dacctl.
//
//go:embed burst_buffer.lua
var BurstBufferLua string
