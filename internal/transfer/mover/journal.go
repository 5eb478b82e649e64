package mover

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

// temporaryPrefix starts every temporary name.
const temporaryPrefix = ".dacpart-"

// IsTemporary reports whether a name is one that a copy gives to what it has not finished.
func IsTemporary(name string) bool { return strings.HasPrefix(name, temporaryPrefix) }

// A journal records what is finished and where temporary names lie. Losing its
// tail costs repeated work, never a wrong skip, so a failed write only ends the
// recording.
type journal struct {
	// token tells this journal's temporary names from those of other copies.
	token string
	// seed ties the records of unflushed files to one boot of this host.
	seed uint64

	// What earlier attempts recorded; read-only once loaded.
	proofs      []proof // sorted
	directories map[string]directoryState
	temporaries []string
	hidden      []string

	mu     sync.Mutex
	file   *os.File // nil when nothing is recorded
	owned  bool
	failed bool
	unsent []byte
	// written holds this attempt's files, when Options.SpareAfter needs them.
	written map[uint64]struct{}
}

// A directoryState is what earlier attempts did to a directory's rights.
type directoryState struct{ created, opened, closed bool }

func openJournal(o Options, t *tally) (*journal, error) {
	j := &journal{token: rand.Text()[:tokenLength], file: o.JournalFile, directories: map[string]directoryState{}}
	if !o.SpareAfter.IsZero() {
		j.written = map[uint64]struct{}{}
	}
	if o.Scratch {
		boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
		if err != nil {
			boot = []byte(j.token)
		}
		j.seed = xxh3.Hash(boot)
	}
	if j.file == nil && o.Journal != "" {
		err := os.MkdirAll(filepath.Dir(o.Journal), 0o700)
		if err == nil {
			j.file, err = os.OpenFile(o.Journal, os.O_RDWR|os.O_CREATE, 0o600)
		}
		if err != nil {
			return nil, failed("open the journal", o.Journal, err)
		}
		j.owned = true
	}
	if j.file == nil {
		return j, nil
	}
	name := j.file.Name()
	err := j.lock(t)
	if err == nil {
		err = j.load(t)
	}
	if err != nil {
		j.close()
		return nil, failed("use the journal", name, err)
	}
	return j, nil
}

// lock waits a moment, for a copy that has just been killed to let go.
func (j *journal) lock(t *tally) error {
	const patience, pause = 2 * time.Second, 20 * time.Millisecond
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(pause) {
		t.step()
		// Other errors mean a file system without locks.
		if err := unix.Flock(int(j.file.Fd()), unix.LOCK_EX|unix.LOCK_NB); !isAny(err, unix.EWOULDBLOCK, unix.EINTR) {
			return nil
		}
	}
	return errors.New("the same copy is already running; wait for it to end")
}

// load reads the earlier attempts' records, and cuts off a torn tail.
func (j *journal) load(t *tally) error {
	in := bufio.NewReaderSize(io.NewSectionReader(j.file, 0, math.MaxInt64), 1<<16)
	token, length, err := readHeader(in)
	if err != nil {
		return err
	}
	if length == 0 {
		j.unsent = appendHeader(nil, j.token)
	} else {
		j.token = token
		for kind, payload := range readRecords(in) {
			j.addRecord(kind, payload)
			length += int64(recordOverhead + len(payload))
			t.step()
		}
		slices.SortFunc(j.proofs, compareProofs)
	}
	if err := j.file.Truncate(length); err != nil {
		return err
	}
	if _, err := j.file.Seek(length, io.SeekStart); err != nil {
		return err
	}
	j.write()
	return nil
}

func (j *journal) addRecord(kind recordKind, payload []byte) {
	switch kind {
	case finishedRecord:
		j.proofs = append(j.proofs, decodeProof(payload))
	case createdRecord:
		j.directories[string(payload)] = directoryState{created: true}
	case openedRecord, closedRecord:
		state := j.directories[string(payload)]
		state.opened = kind == openedRecord
		state.closed = state.closed || kind == closedRecord
		j.directories[string(payload)] = state
	case temporariesRecord:
		j.temporaries = append(j.temporaries, string(payload))
	case hiddenRecord:
		j.hidden = append(j.hidden, string(payload))
	}
}

func (j *journal) close() {
	if j.file == nil {
		return
	}
	j.write()
	_ = unix.Flock(int(j.file.Fd()), unix.LOCK_UN) // closing unlocks it too
	if j.owned {
		j.file.Close()
	}
}

// temporaryName has a fixed length, however long name is.
func (j *journal) temporaryName(name string) string {
	return temporaryPrefix + j.token + "-" + hashedName(name)
}

func hashedName(name string) string {
	hash := xxh3.HashString128(name)
	return fmt.Sprintf("%08x%016x", uint32(hash.Hi), hash.Lo)
}

func (j *journal) recording() bool { return j.file != nil || j.written != nil }

func (j *journal) noteTemporaries(path string) { j.notePath(temporariesRecord, path) }
func (j *journal) noteHidden(path string)      { j.notePath(hiddenRecord, path) }

// notePath writes at once, because it announces what is about to be made.
func (j *journal) notePath(kind recordKind, path string) {
	if j.file == nil || len(path) > maxPayload {
		return
	}
	j.mu.Lock()
	j.unsent = appendRecord(j.unsent, kind, []byte(path))
	j.mu.Unlock()
	j.write()
}

// noteFinished records a file that is durable. The next write stores the record.
func (j *journal) noteFinished(o *output) {
	p := proof{destination: destinationKey(o.final(), o.copied, !o.status.linked)}
	if o.settled {
		p.source = sourceKey(o.status, j.seed)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.written != nil {
		j.written[p.destination.Lo] = struct{}{}
	}
	if j.file != nil {
		payload := p.encode()
		j.unsent = appendRecord(j.unsent, finishedRecord, payload[:])
	}
}

func (j *journal) write() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.unsent) > 0 && !j.failed {
		_, err := j.file.Write(j.unsent)
		j.failed = err != nil
	}
	j.unsent = j.unsent[:0]
}

// finished reports whether an earlier attempt made the file at path from this
// version of source, and nothing has touched it since.
func (j *journal) finished(path string, existing, source status) bool {
	if len(j.proofs) == 0 {
		return false
	}
	p := proof{destinationKey(path, existing, !source.linked), sourceKey(source, j.seed)}
	_, found := slices.BinarySearchFunc(j.proofs, p, compareProofs)
	return found
}

// wrote reports whether a copy with this journal made the file at path.
func (j *journal) wrote(path string, existing status) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, withChangeTime := range []bool{true, false} {
		key := destinationKey(path, existing, withChangeTime)
		i, _ := slices.BinarySearchFunc(j.proofs, proof{destination: key}, compareProofs)
		_, byThisAttempt := j.written[key.Lo]
		byAnEarlierOne := i < len(j.proofs) && j.proofs[i].destination == key
		if byThisAttempt || byAnEarlierOne {
			return true
		}
	}
	return false
}

func compareProofs(a, b proof) int {
	if a.destination.Hi != b.destination.Hi {
		return cmp.Compare(a.destination.Hi, b.destination.Hi)
	}
	return cmp.Or(cmp.Compare(a.destination.Lo, b.destination.Lo), cmp.Compare(a.source, b.source))
}
