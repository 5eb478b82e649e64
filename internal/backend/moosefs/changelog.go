package moosefs

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"

	"dataaccelerator/internal/files"
	"dataaccelerator/internal/supervise"
)

var unknownSession = regexp.MustCompile(`(changelog\.[0-9]+\.mfs):([0-9]+): operation \(([0-9]+)\|SESDEL\(`)

// mendChangeLog lets a master start that has crashed after its hourly save.
//
// That save leaves out the sessions that have closed, yet their removal is
// logged later, and the replay stops there. MooseFS's own remedy, -i, drops all
// later changes. So that sweep's lines become reads of the top directory.
func (p part) mendChangeLog() error {
	failures := unknownSession.FindAllStringSubmatch(supervise.LogEnd(p.masterFile("")), -1)
	if failures == nil {
		return nil
	}
	failure := failures[len(failures)-1]
	path, change, second := filepath.Join(p.metadataDir(), failure[1]), failure[2], failure[3]
	text, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(text, fmt.Appendf(nil, "%s: %s|SESDEL(", change, second)) {
		return err
	}
	slog.Warn("mending a master's change log, which names sessions that it has not saved", "buffer", p.ID)
	sweep := regexp.MustCompile(`(?m)^([0-9]+: ` + second + `\|)SESDEL\([0-9]+\)$`)
	return files.Replace(path, sweep.ReplaceAll(text, []byte("${1}ACCESS(1)")), 0o600)
}
