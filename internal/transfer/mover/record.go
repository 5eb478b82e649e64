package mover

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

// The journal's format, as docs/jobs/staging.md describes it.
const (
	journalMagic   = "dac-journal "
	journalVersion = 1
	tokenLength    = 12

	recordHead     = 3 // kind and length
	recordOverhead = recordHead + 4
	maxPayload     = unix.PathMax
	proofBytes     = 24
)

type recordKind byte

const (
	finishedRecord    recordKind = 'F' // a proof
	createdRecord     recordKind = 'C' // a directory that the copy made, and that still lacks some of its rights
	openedRecord      recordKind = 'O' // a read-only directory that the copy made writable
	closedRecord      recordKind = 'D' // one of those two that is finished
	temporariesRecord recordKind = 'T' // a directory that may hold temporary names
	hiddenRecord      recordKind = 'H' // the final path of a hidden tree
)

var (
	versionPattern = regexp.MustCompile(`^` + journalMagic + `([0-9]{1,9})\b`)
	headerPattern  = regexp.MustCompile(fmt.Sprintf(`^%s%d ([A-Z2-7]{%d})\n`, journalMagic, journalVersion, tokenLength))
)

func appendHeader(buf []byte, token string) []byte {
	return fmt.Appendf(buf, "%s%d %s\n", journalMagic, journalVersion, token)
}

// readHeader returns a length of zero for a journal that was never started.
func readHeader(in *bufio.Reader) (token string, length int64, err error) {
	head, err := in.Peek(64)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", 0, err
	}
	if match := headerPattern.FindSubmatch(head); match != nil {
		token = string(match[1])
		skipped, err := in.Discard(len(match[0]))
		return token, int64(skipped), err
	}
	if match := versionPattern.FindSubmatch(head); match != nil {
		if version, _ := strconv.Atoi(string(match[1])); version > journalVersion {
			return "", 0, fmt.Errorf("it has version %d, and this program reads version %d; upgrade the program", version, journalVersion)
		}
	}
	// A crash can leave part of a header, or zeros in its place.
	head = bytes.TrimRight(head, "\x00")
	startsLikeHeader := bytes.HasPrefix([]byte(journalMagic), head[:min(len(head), len(journalMagic))])
	if startsLikeHeader && !bytes.Contains(head, []byte("\n")) {
		return "", 0, nil
	}
	return "", 0, errors.New("it is not a copy's journal; move it away")
}

func appendRecord(buf []byte, kind recordKind, payload []byte) []byte {
	start := len(buf)
	buf = binary.LittleEndian.AppendUint16(append(buf, byte(kind)), uint16(len(payload)))
	buf = append(buf, payload...)
	return binary.LittleEndian.AppendUint32(buf, uint32(xxh3.Hash(buf[start:])))
}

// readRecords yields records up to the first that is torn. A payload is valid
// until the next.
func readRecords(in io.Reader) iter.Seq2[recordKind, []byte] {
	return func(yield func(recordKind, []byte) bool) {
		buf := make([]byte, recordOverhead+maxPayload)
		for {
			if _, err := io.ReadFull(in, buf[:recordHead]); err != nil {
				return
			}
			kind, length := recordKind(buf[0]), int(binary.LittleEndian.Uint16(buf[1:]))
			if length > maxPayload || (kind == finishedRecord && length != proofBytes) {
				return
			}
			if _, err := io.ReadFull(in, buf[recordHead:recordOverhead+length]); err != nil {
				return
			}
			end := recordHead + length
			if binary.LittleEndian.Uint32(buf[end:]) != uint32(xxh3.Hash(buf[:end])) || !yield(kind, buf[recordHead:end]) {
				return
			}
		}
	}
}

// A proof says that one version of a destination file is a durable copy of one
// version of a source. A source of zero claims only that the copy wrote it.
type proof struct {
	destination xxh3.Uint128
	source      uint64
}

func (p proof) encode() (payload [proofBytes]byte) {
	appendNumbers(payload[:0], p.destination.Hi, p.destination.Lo, p.source)
	return payload
}

func decodeProof(payload []byte) proof {
	number := binary.LittleEndian.Uint64
	return proof{xxh3.Uint128{Hi: number(payload), Lo: number(payload[8:])}, number(payload[16:])}
}

// destinationKey leaves out the ctime of a file with several names, because
// each new name changes it.
func destinationKey(path string, s status, withChangeTime bool) xxh3.Uint128 {
	if !withChangeTime {
		s.ctime = 0
	}
	var buf [256]byte
	return xxh3.Hash128(append(appendVersion(buf[:0], s), path...))
}

func sourceKey(s status, seed uint64) uint64 {
	var buf [64]byte
	return max(1, xxh3.HashSeed(appendVersion(buf[:0], s), seed))
}

// appendVersion leaves out the device's number, which changes between mounts.
func appendVersion(buf []byte, s status) []byte {
	seconds, nanoseconds := s.mtime.Unix()
	return appendNumbers(buf, s.number, uint64(s.size), uint64(seconds), uint64(nanoseconds), uint64(s.ctime), uint64(s.mode))
}

func appendNumbers(buf []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		buf = binary.LittleEndian.AppendUint64(buf, n)
	}
	return buf
}
