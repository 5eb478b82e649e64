package moosefs

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"net/netip"
	"testing"
	"time"
)

func answering(stream []byte) *master {
	return &master{conn: struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(stream), io.Discard}}
}

func packet(kind uint32, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, kind), uint32(len(body))), body...)
}

func TestAnotherVersionIsNamed(t *testing.T) {
	_, err := answering(packet(listChunkservers+1, make([]byte, 73))).chunkserverList()
	wantError(t, err, "MooseFS 3.0")
}

// FuzzAnswers checks that no answer causes a panic, and that an empty one is no success.
func FuzzAnswers(f *testing.F) {
	f.Add([]byte{})
	f.Add(packet(listChunkservers+1, make([]byte, 69)))
	f.Add(packet(describeMaster+1, make([]byte, 149)))
	f.Add(append(packet(registerClient+1, make([]byte, 32)), packet(registerClient+1, make([]byte, 45))...))
	f.Add(append(packet(chunkserverAck, bytes.Repeat([]byte{3}, 33)), packet(chunkserverAck, nil)...))
	f.Add(packet(listTrash+1, []byte{0, 0, 0, 1, 1, 'a', 0, 0, 0, 2, 200}))
	f.Add(packet(listSessions+1, append([]byte{0, 16}, bytes.Repeat([]byte{1}, 60)...)))
	f.Add(packet(listOpenFiles+1, make([]byte, 12)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, listErr := answering(stream).chunkserverList()
		_, totalsErr := answering(stream).totals()
		_, _, countErr := answering(stream).chunkCounts()
		_, trashErr := answering(stream).trash()
		_, claimsErr := answering(stream).claims()
		_, sessionsErr := answering(stream).sessions()
		_, lengthErr := answering(stream).deletedLength(2)
		for i, err := range []error{
			listErr, totalsErr, countErr, trashErr, claimsErr, sessionsErr, lengthErr,
			answering(stream).logIn("key"), answering(stream).keepOneCopy(),
			answering(stream).enrolChunkserver(netip.MustParseAddrPort("10.0.0.1:1"), "key"),
		} {
			if err == nil && len(stream) < 8 {
				t.Errorf("request %d succeeded without an answer", i)
			}
		}
	})
}

func TestOnlyUnfinishedWritesAreUnlocked(t *testing.T) {
	const log = `1: 800|WRITE(5,0,1,1):1
2: 990|WRITE(6,0,1,1):2
3: 990|WRITE(7,0,1,1):3
4: 990|UNLOCK(2)
5: 990|TRUNC(8,0):4
6: 990|WRITE(9,0,1,1):5
7: 990|ROLLBACK(9,0,0,5)
8: 990|CREATE(2,9: 990|WRITE(1):6,f,420,18,0,0,0):10
9: 990|WRITE(10,0,1,1):7`
	if got := lockedChunks([]byte(log), time.Unix(1000, 0)); !maps.Equal(got, map[uint64]bool{3: true, 4: true}) {
		t.Errorf("got %v", got)
	}
}
