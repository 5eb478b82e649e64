package protocol

import (
	"io/fs"

	"dataaccelerator/internal/model"
)

// A CopyTask has a server copy between a job's attachments and central storage, as its user.
type CopyTask struct {
	Job
	// Persistent means that there is no job, and Token is a persistent buffer's name.
	Persistent  bool          `json:"persistent,omitempty"`
	Attachments Attachments   `json:"attachments,omitempty"`
	Staging     model.Staging `json:"staging"`
}

// A NotifyTask has a host append to a job's error file, as its user.
type NotifyTask struct {
	Owner  model.User   `json:"owner"`
	Umask  *fs.FileMode `json:"umask,omitempty"`
	Notice model.Notice `json:"notice"`
}
