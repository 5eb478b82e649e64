// Package conf writes Slurm's settings for a cluster, and checks those that it runs with.
package conf

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"dataaccelerator/packaging"
)

// Slurm's burst buffer plugins.
const (
	DataWarp = "datawarp"
	Lua      = "lua"
)

// otherTimeout is Slurm's default limit on the calls that do not stage.
const otherTimeout = 300 * time.Second

// A Site is what Slurm's settings depend on.
type Site struct {
	Plugin string
	// Dacctl is the program's absolute path.
	Dacctl      string
	DefaultPool string
	// StepLimit is how long the controller lets a step take.
	StepLimit time.Duration
}

// A File is one of those beside slurm.conf, or the lines to add to it.
type File struct{ Name, Text string }

// plainPath is what needs no quoting in either language.
var plainPath = regexp.MustCompile(`^/[\w./+@:,~-]*$`)

// Files returns the lines for slurm.conf, then burst_buffer.conf, then any script.
func (s Site) Files() ([]File, error) {
	if !plainPath.MatchString(s.Dacctl) {
		return nil, fmt.Errorf("%q will not do as dacctl's path in Slurm's settings; install it at an absolute path with no blanks or quotes", s.Dacctl)
	}
	var lines []string
	var scripts []File
	switch s.Plugin {
	case DataWarp:
		lines = []string{"GetSysState=" + s.Dacctl, "GetSysStatus=" + s.Dacctl, "DefaultPool=" + s.DefaultPool, "Flags=EnablePersistent,TeardownFailure"}
	case Lua:
		lines = []string{"Directive=DW", "Flags=TeardownFailure"}
		scripts = []File{{"burst_buffer.lua", packaging.BurstBufferLua(s.Dacctl)}}
	default:
		return nil, fmt.Errorf("%q is no plugin of Slurm's; give %s or %s", s.Plugin, DataWarp, Lua)
	}
	// A call that Slurm times out leaves the job without a reason.
	if limit := s.StepLimit + time.Minute; limit > otherTimeout {
		lines = append(lines, fmt.Sprintf("OtherTimeout=%.0f", limit.Seconds()))
	}
	return append([]File{
		{"slurm.conf", "BurstBufferType=burst_buffer/" + s.Plugin + "\n"},
		{"burst_buffer.conf", strings.Join(lines, "\n") + "\n"},
	}, scripts...), nil
}
