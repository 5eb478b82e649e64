package mover

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// A small file on MooseFS costs little but round trips to the master, so the mover knows how its client behaves.

const (
	// mooseWriters is how many small files may hold unflushed data on one mount. Its client serves ten calls
	// at a time. With more, the flushes of files that wait for a chunkserver use up the ten, and shut out
	// those of the files that have one: a copy into a small buffer then does 40 files a second.
	mooseWriters = 8
	// roomForWriter is the free space that a chunkserver wants for each further writer. It turns the others away.
	roomForWriter = 640 << 20
)

// writersFor returns how many turns a MooseFS with so many free bytes has.
func writersFor(free uint64) int { return int(min(1+free/roomForWriter, mooseWriters)) }

// isMooseFS looks a FUSE mount up by its device, since statfs(2) does not tell those apart.
func isMooseFS(device uint64) bool {
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { // without them, MooseFS is treated like any other
		found := unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == device
		return !found, found
	})
	return len(mounts) > 0 && strings.HasPrefix(mounts[0].Source, "mfs#")
}

// A turn is one file's place among the writers, from its first write until it is closed. The zero value never waits.
type turn struct {
	writers chan struct{}
	taken   bool
}

func (t *turn) take() {
	if t.writers != nil && !t.taken {
		t.writers <- struct{}{}
		t.taken = true
	}
}

func (t *turn) end() {
	if t.taken {
		<-t.writers
	}
	*t = turn{}
}

// A snapshot is an open listing of a directory on MooseFS. It came with the status of each name, and with whether
// that has any attributes. The client answers from it without asking the master, but only to the thread that listed.
type snapshot struct {
	began time.Time
	// hasAttributes ends the asking about them, which costs round trips for a file that has some.
	hasAttributes bool
}

// examineSnapshot starts the copy of the names in d that pass the filter, while its snapshot answers.
func (c *copier) examineSnapshot(d *directory, filter *nameFilter) error {
	// Subdirectories wait until the listing is closed, so that deep recursion holds few descriptors.
	var directories []entry
	defer func() { c.enterAll(d, directories) }()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s := &snapshot{began: time.Now()}
	const keepOpen = true
	return listNames(d.source, unix.O_NOFOLLOW, keepOpen, func(names []string) bool {
		directories = append(directories, c.submitFiles(d, s, c.filterNames(d, filter, names))...)
		if len(directories) >= namesAtOnce {
			c.enterAll(d, directories)
			directories = nil
		}
		return !c.stopped()
	})
}

// stat does not follow a link. It also finds out whether a file is bare. A nil snapshot only looks the name up.
// It does not ask for the ACL: the client would cache the answer, and give it again after the file has changed.
func (s *snapshot) stat(dir int, name string) (status, error) {
	if s == nil || s.hasAttributes {
		return statAt(dir, name, unix.AT_SYMLINK_NOFOLLOW)
	}
	fd, err := openAt(dir, name, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return status{}, err
	}
	defer unix.Close(fd)
	found, err := fstat(fd)
	// A file that had not settled could get an attribute, and keep its status.
	if err != nil || !found.is(unix.S_IFREG) || SettledAt(time.Unix(0, found.ctime)).After(s.began) {
		return found, err
	}
	// By its name, the call would look it up again.
	size, err := unix.Listxattr(fmt.Sprint("/proc/self/fd/", fd), nil)
	found.bare = err == nil && size == 0
	s.hasAttributes = !found.bare
	return found, nil
}
