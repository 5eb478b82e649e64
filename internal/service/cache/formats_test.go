package cache

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"dataaccelerator/internal/backend/backendtest"
)

func readFixture(t *testing.T, text []byte) (*state, error) {
	dir := t.TempDir()
	backendtest.Must(t, os.WriteFile(dir+"/"+logName, text, 0o600))
	return readLog(dir)
}

func TestReleasedFormatsOpen(t *testing.T) {
	for version := 1; version <= logVersion; version++ {
		text, err := os.ReadFile(fmt.Sprint("testdata/log-v", version))
		backendtest.Must(t, err)
		for stored := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' }) {
			var l line
			backendtest.Must(t, json.Unmarshal(stored, &l))
			if again := bytes.TrimSpace(encode([]line{l})); !bytes.Equal(again, stored) {
				t.Errorf("%s reads back as %s", stored, again)
			}
		}
		state, err := readFixture(t, text)
		if err != nil || len(state.records) != 1 || !state.dirty()[0].Written || len(state.conflicts) != 1 {
			t.Fatalf("format %d: got %+v: %v", version, state, err)
		}
		rewritten, err := readFixture(t, encode(state.lines()))
		if err != nil || !bytes.Equal(encode(rewritten.lines()), encode(state.lines())) {
			t.Errorf("format %d: %+v is rewritten as %+v: %v", version, state, rewritten, err)
		}
	}
	if _, err := readFixture(t, []byte(`{"version":99}`)); err == nil {
		t.Error("a newer log was read")
	}
}

func TestWhatFormat1LeftIsSaved(t *testing.T) {
	s := newRestartable(t)
	s.shell("echo old >closed; echo hal >torn")
	lines := []line{{Version: 1}}
	for path, saving := range map[string]bool{"closed": false, "torn": true} {
		st, err := s.lstat(path)
		r := record{Slot: slotPrefix + path, Inode: st.Ino, Paths: [][]byte{[]byte(path)}, Mtime: st.Mtim, Dirty: true, Saving: saving}
		if !saving {
			r.Base = version{Size: st.Size, Mtime: st.Mtim}
		}
		// That release gave a slot its file's time, which a write did not always move.
		backendtest.Must(t, err, os.WriteFile(s.slotPath(r.Slot), []byte("new\n"), 0o600), setMtime(s.slotPath(r.Slot), st.Mtim))
		lines = append(lines, line{Record: &r})
	}
	backendtest.Must(t, os.WriteFile(s.log.path, encode(lines), 0o600))
	s.restart()
	s.wantSaved("grep -x new closed; grep -x new torn; test $(ls -A | wc -l) = 2")
}

func TestALongLogIsWrittenAnew(t *testing.T) {
	s := newRestartable(t)
	s.write("kept", "result")
	for range 20 {
		s.write("again", "result")
	}
	long := s.log.size
	s.log.limit = 0
	s.write("last", "result")
	if info, err := os.Stat(s.log.path); err != nil || info.Size() > int64(long)/3 {
		t.Errorf("%d bytes have become %v: %v", long, info, err)
	}
	s.restart()
	s.wantSaved("test $(grep -l result * | wc -l) = 3")
}
