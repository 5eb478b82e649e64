package agent

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"dataaccelerator/internal/base/files"
)

// readVersioned refuses a format that this release does not know.
func readVersioned(path string, version int, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return decodeVersioned(path, data, version, into)
}

func decodeVersioned(path string, data []byte, version int, into any) error {
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err == nil && header.Version != version {
		return fmt.Errorf("%s has format %d and this release reads %d; run the release that wrote it", path, header.Version, version)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged (%w); move it away", path, err)
	}
	return nil
}

func (h *Host) writeDurably(path string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = files.ReplaceVia(h.JournalDir, path, data, 0o600)
	}
	if err != nil {
		return err
	}
	return files.FlushDir(filepath.Dir(path))
}
