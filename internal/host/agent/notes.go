package agent

import (
	"os"
	"path/filepath"

	"dataaccelerator/internal/base/files"
)

// A NoteStore keeps, by a job's token, the note of what that job has attached here. It outlives the daemon.
type NoteStore interface {
	Write(token string, note []byte) error
	// Read returns fs.ErrNotExist if there is no such note, which is no error to Remove.
	Read(token string) ([]byte, error)
	Remove(token string) error
	Tokens() ([]string, error)
}

func (h *Host) notes() NoteStore {
	if h.Notes != nil {
		return h.Notes
	}
	return NoteDir{Path: h.AttachedDir, Scratch: h.JournalDir}
}

// A NoteDir has a file for each note. They are written in Scratch, which is on the same file system.
type NoteDir struct{ Path, Scratch string }

// Write replaces a note in one step.
func (d NoteDir) Write(token string, note []byte) error {
	return files.ReplaceVia(d.Scratch, filepath.Join(d.Path, token), note, 0o600)
}

// Read returns a note.
func (d NoteDir) Read(token string) ([]byte, error) { return os.ReadFile(filepath.Join(d.Path, token)) }

// Remove deletes a note.
func (d NoteDir) Remove(token string) error { return files.Remove(filepath.Join(d.Path, token)) }

// Tokens lists the notes, in order.
func (d NoteDir) Tokens() (tokens []string, _ error) {
	entries, err := os.ReadDir(d.Path)
	for _, entry := range entries {
		tokens = append(tokens, entry.Name())
	}
	return tokens, err
}

func (h *Host) loadNote(token string, version int, into any) error {
	data, err := h.notes().Read(token)
	if err != nil {
		return err
	}
	return decodeVersioned(filepath.Join(h.AttachedDir, token), data, version, into)
}
