package cache_test

import (
	"os"
	"testing"
)

func TestAConflictCopyDoesNotTakeAStrangersRights(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "echo old >f; chmod 600 f")
	s.begin()
	s.sh(s.a, "exec 3>>f; echo secret >&3; echo public >$C/g; mv $C/g $C/f")
	s.end(1)
	s.want(s.Central, "stat -c %a f f.conflict-7", "644\n600")
}

// The fault that this looks for needs a file system that reuses an inode at once, as ext4 does.
func TestANewFileIsEmptyWhateverInodeItGets(t *testing.T) {
	s := newSite(t)
	s.begin()
	first := s.open(s.a+"/f", os.O_WRONLY|os.O_CREATE)
	s.write(first, "the first file")
	s.must(first.Sync())
	s.want(s.b, "rm $C/f; echo new >f; cat f", "new")
	s.end(1)
	s.want(s.Central, "cat f f.conflict-7", "new\nthe first file")
}
