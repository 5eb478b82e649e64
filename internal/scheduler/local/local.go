// Package local is the scheduler behind dacctl run, which runs one job on the caller's own host.
package local

import (
	"crypto/rand"
	"encoding/hex"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/scheduler"
)

const (
	// Prefix starts its tokens, as in "run-4f2a9c".
	Prefix = "run-"
	// maxSuffix is the most letters and digits that may follow the Prefix.
	maxSuffix = 40
)

// Scheduler has no queue: a job lasts as long as the dacctl that keeps it.
type Scheduler struct{}

// Traits keeps its jobs out of the view, since Slurm would take their tokens for persistent buffers' names.
func (Scheduler) Traits() scheduler.Traits {
	return scheduler.Traits{Name: "dacctl run", NeedsKeeper: true}
}

// Owns is true of the Prefix followed by letters and digits.
func (Scheduler) Owns(token string) bool {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	suffix, found := strings.CutPrefix(token, Prefix)
	return found && suffix != "" && len(suffix) <= maxSuffix && strings.Trim(suffix, alphabet) == ""
}

// Authorize lets every user run jobs.
func (Scheduler) Authorize(api.Caller) error { return nil }

// NewToken returns a random token.
func NewToken() string {
	var random [4]byte
	rand.Read(random[:])
	return Prefix + hex.EncodeToString(random[:])
}
