package slurm_test

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// listed stages by list files, so that a gate can stop the copy at its start.
// The job finds "input" in its buffer and leaves "result".
const listed = jobdw +
	"#DW stage_in type=list source=/home/user/in.list\n" +
	"#DW stage_out type=list source=/home/user/out.list\n" +
	"tr a-z A-Z <$DW_JOB_STRIPED/input >$DW_JOB_STRIPED/result\n"

// listedResult is what a listed job saves in ~/out.
var listedResult = files{"result": "DATA\n"}

func (c *cluster) writeLists() {
	c.t.Helper()
	c.write(user, "input", "data\n")
	c.write(user, "in.list", "/home/user/input $DW_JOB_STRIPED/input\n")
	c.write(user, "out.list", "$DW_JOB_STRIPED/result /home/user/out/result\n")
}

// A gate makes the kernel block whoever opens a file, as hung storage would.
type gate struct {
	*cluster
	events *os.File
}

// closeGate guards a file in the user's home.
func (c *cluster) closeGate(name string) gate {
	c.t.Helper()
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY|unix.O_CLOEXEC)
	c.must(err)
	g := gate{c, os.NewFile(uintptr(fd), "fanotify")}
	c.t.Cleanup(g.open)
	c.must(unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, unix.AT_FDCWD, c.path("/home/user/"+name)))
	return g
}

// open lets everybody through from now on.
func (g gate) open() { g.events.Close() }

// awaitArrival returns once a process is blocked at the gate. Calling the
// result makes that process's attempt fail.
func (g gate) awaitArrival() (refuse func()) {
	g.t.Helper()
	g.must(g.events.SetReadDeadline(time.Now().Add(patience)))
	var event unix.FanotifyEventMetadata
	g.must(binary.Read(g.events, binary.NativeEndian, &event))
	g.t.Cleanup(func() { unix.Close(int(event.Fd)) })
	return func() {
		g.must(binary.Write(g.events, binary.NativeEndian, unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_DENY}))
	}
}
