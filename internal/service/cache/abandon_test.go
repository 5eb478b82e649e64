package cache_test

import (
	"os"
	"syscall"
	"testing"
)

func TestAbandoningUndoesAWriteInPlace(t *testing.T) {
	for name, c := range map[string]struct {
		prepare, meanwhile, atEnd string
		conflicts                 int
	}{
		"a backup beside it":     {"ln d/f link", "", "cmp old link", 0},
		"a backup in the buffer": {"chmod 555 d .", "", "cmp old d/f", 0},
		"a later run's result":   {"ln d/f link", "cat new >d/f", "cmp new link; cmp old d/f.conflict-7", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.beginWritingInPlace(c.prepare)
			s.stopServer(syscall.SIGKILL)
			s.sh(s.Central, c.meanwhile)
			s.Rate = 0
			if e := s.finishWith("abandon"); e.Error != "" || len(e.Conflicts) != c.conflicts {
				t.Errorf("got %+v", e)
			}
			s.want(s.Central, c.atEnd+"; find . -name '.dacpart*'", "")
		})
	}
}

func TestAbandoningRemovesOnlyPlaceholders(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "echo old >old; : >empty")
	s.begin()
	s.sh(s.a, ": >marker; echo saved >saved")
	s.until("test -s saved")
	s.sh(s.a, "cat saved") // the write-back has then noted its rename
	for _, name := range []string{"old", "empty", "saved", "created", "used"} {
		s.write(s.open(s.a+"/"+name, os.O_WRONLY|os.O_CREATE), "job")
	}
	s.stopServer(syscall.SIGKILL)
	s.sh(s.Central, "echo other >used")
	if e := s.finishWith("abandon"); e.Error != "" {
		t.Errorf("got %+v", e)
	}
	s.want(s.Central, "ls -A | xargs; cat *", "empty marker old saved used\nold\nsaved\nother")
}
