package moosefs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/host/supervise"
	"dataaccelerator/internal/model"
)

var unknownSession = regexp.MustCompile(`(changelog\.[0-9]+\.mfs):([0-9]+): operation \(([0-9]+)\|SESDEL\(`)

// repairChangeLog lets a master start again after a crash that followed its hourly save.
//
// That save leaves out the sessions that have closed, yet their removal is
// logged later, and the replay stops there. MooseFS's own remedy, -i, drops all
// later changes. So the lines that remove those sessions are replaced by harmless reads of the top directory.
func (p part) repairChangeLog() error {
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

// unlockChunks ends the writes that a master's change log leaves unfinished, before clients are let in.
//
// A power cut can take the record of a write's end. Its client has moved on, so readers
// would wait until the lock expires. A client that is still writing tries again if it must.
func (p part) unlockChunks(conn *master) error {
	const tail = 16 << 20
	log, err := os.Open(filepath.Join(p.metadataDir(), "changelog.0.mfs"))
	if os.IsNotExist(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer log.Close()
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.NewSectionReader(log, max(size-tail, 0), tail))
	locked := lockedChunks(text, time.Now())
	if err != nil || len(locked) == 0 {
		return err
	}
	if err := conn.logIn(p.KeyFor(model.OwnAccess)); err != nil {
		return err
	}
	for chunk := range locked {
		const noFile, noLength, noFlags = inode(0), uint64(0), uint8(0)
		_, err = conn.ask(endWrite, endWrite+1, messageID, chunk, noFile, noLength, noFlags)
		if err != nil {
			break
		}
	}
	return errors.Join(err, conn.logOut())
}

var lockChange = regexp.MustCompile(`^[0-9]+: ([0-9]+)\|(?:(?:WRITE|TRUNC)\([0-9,]+\):([0-9]+)|(?:UNLOCK\(|ROLLBACK\([0-9,]+,)([0-9]+)\))\n`)

// lockedChunks leaves out locks that are about to expire. Their chunks could be gone by the
// time they are unlocked, and the master would log a change that it cannot replay.
func lockedChunks(log []byte, now time.Time) map[uint64]bool {
	const surelyLocked = 100 * time.Second
	locked := map[uint64]bool{}
	for line := range bytes.Lines(log) {
		match := lockChange.FindSubmatch(line)
		if match == nil {
			continue
		}
		second, _ := strconv.ParseInt(string(match[1]), 10, 64) // a number that is too long names nothing
		chunk, err := strconv.ParseUint(string(match[2])+string(match[3]), 10, 64)
		if err == nil && match[2] != nil && now.Sub(time.Unix(second, 0)) < surelyLocked {
			locked[chunk] = true
		} else {
			delete(locked, chunk)
		}
	}
	return locked
}
