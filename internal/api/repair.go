package api

import (
	"encoding/json"
	"time"

	"dataaccelerator/internal/model"
)

// Administration of the records themselves.
var (
	// Fsck compares the records with the hosts' own accounts and with Slurm's queue.
	Fsck = Procedure[FsckRequest, FsckResponse]{"Fsck"}
	// Audit returns the newest events, oldest first.
	Audit = Procedure[AuditRequest, AuditResponse]{"Audit"}
	// GetBackup needs root on a controller, since the answer holds every secret.
	GetBackup = Procedure[Empty, Backup]{"GetBackup"}
)

// FsckRequest may ask for repairs. None erases what is unsaved.
type FsckRequest struct {
	Repair bool `json:"repair,omitempty"`
}

// FsckResponse holds what is still wrong, and what has been put right.
type FsckResponse struct {
	Findings []model.Finding `json:"findings"`
	Repaired []model.Finding `json:"repaired"`
	// Examined names the hosts that answered.
	Examined []string `json:"examined"`
}

// AuditRequest asks for up to Count events. Object, if set, chooses those of one buffer, host or drive.
type AuditRequest struct {
	Object string `json:"object,omitempty"`
	Count  int    `json:"count"`
}

// AuditResponse lists events.
type AuditResponse struct {
	Events []*model.Event `json:"events"`
}

// BackupVersion is the format of a Backup.
const BackupVersion = 1

// A Backup is all that a new controller needs.
type Backup struct {
	Version   int                        `json:"version"`
	Taken     time.Time                  `json:"taken"`
	Authority json.RawMessage            `json:"authority"`
	Records   map[string]json.RawMessage `json:"records"`
}
