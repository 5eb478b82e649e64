package moosefs

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"dataaccelerator/internal/backend"
	bt "dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/model"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestDaemonsDie(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1, c.S2))
	dir := c.C1.Mount(v, model.OwnAccess, "job")

	// The client is back before the chunkservers, and must not hear that there is no space.
	finish := bt.KeepWriting(t, dir+"/running")
	// A chunkserver that dies in the middle of a write leaves a wrong checksum, so the writer is first held up between two.
	c.S1.Signal(mfsmaster.Name, unix.SIGSTOP)
	time.Sleep(time.Second)
	servers := c.Servers(v)
	for _, h := range servers {
		h.Signal(mfschunkserver.Name, unix.SIGSTOP)
	}
	c.S1.Signal(mfsmaster.Name, unix.SIGKILL)
	time.Sleep(4 * time.Second)
	for _, h := range servers {
		h.Signal(mfschunkserver.Name, unix.SIGKILL)
	}
	finish()

	// A master that is asked to end saves its metadata, as it does every hour.
	bt.Write(t, dir+"/kept", []byte("kept"))
	p := part{dir: filepath.Join(c.S1.StateDir(), "volumes", string(v.ID))}
	log := func() string {
		text, _ := os.ReadFile(p.masterFile("output.log"))
		return string(text)
	}
	starts := strings.Count(log(), "lockfile created")
	c.S1.Signal(mfsmaster.Name, unix.SIGTERM)
	bt.Eventually(t, "a new master", func() bool { return strings.Count(log(), "lockfile created") > starts })
	if correction := regexp.MustCompile(`.*(creas(ed|ing)|error parsing).*`).FindString(log()); correction != "" {
		t.Errorf("the master changes a setting: %s", correction)
	}

	bt.Eventually(t, "the client's end", func() bool { return c.C1.Signal("", unix.SIGKILL) == 0 })
	bt.Eventually(t, "a dead mount", func() bool { return errors.Is(unix.Statfs(dir, &unix.Statfs_t{}), unix.ENOTCONN) })
	bt.Expect(t, c.C1.Mount(v, model.OwnAccess, "job")+"/kept", []byte("kept"))
}

func TestAMasterReplaysPastASessionThatItHasNotSaved(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	// By default the master's child writes the change log, and a crash loses all that it is behind by.
	masters := c.S1.Processes(mfsmaster.Name)
	for _, p := range masters {
		stat, err := p.Stat()
		bt.Must(t, err)
		if slices.ContainsFunc(masters, func(parent procfs.Proc) bool { return parent.PID == stat.PPID }) {
			bt.Must(t, unix.Kill(p.PID, unix.SIGSTOP))
		}
	}
	bt.Write(t, dir+"/early", []byte("early"))
	c.S1.Signal(mfsmaster.Name, unix.SIGSTOP)
	logs, _ := filepath.Glob(fmt.Sprintf("/proc/[0-9]*/root%s/volumes/%s/slice-0/metadata/changelog.0.mfs", c.S1.StateDir(), v.ID))
	if len(logs) == 0 {
		t.Fatal("no change log")
	}
	text, err := os.ReadFile(logs[0])
	bt.Must(t, err)
	inodes := regexp.MustCompile(`CREATE\(([0-9]+),early,.*:([0-9]+)`).FindSubmatch(text)
	if inodes == nil {
		t.Fatalf("the change log lacks a file that was closed:\n%s", text)
	}
	// As after a power cut, the log also lacks the end of the last write.
	text = regexp.MustCompile(`UNLOCK\([0-9]+\)`).ReplaceAll(text, []byte("ACCESS(1)"))
	var last, second int
	_, err = fmt.Sscanf(string(text[bytes.LastIndexByte(text[:len(text)-1], '\n')+1:]), "%d: %d|", &last, &second)
	bt.Must(t, err, os.WriteFile(logs[0], fmt.Appendf(text, "%d: %d|SESDEL(4000)\n%d: %[2]d|SESDEL(4001)\n%[4]d: %[2]d|MOVE(%[5]s,early,%[5]s,late):%[6]s\n",
		last+1, second, last+2, last+3, inodes[1], inodes[2]), 0o600))
	c.S1.Signal(mfsmaster.Name, unix.SIGKILL)
	if data, err := os.ReadFile(c.S2.Mount(v, model.OwnAccess, "copy") + "/late"); err != nil || string(data) != "early" {
		t.Errorf("the change after those lines left %q, %v", data, err)
	}
	if text, err := os.ReadFile(partOn(c.S1, v).metadataDir() + "/changelog.0.mfs"); !bytes.Contains(text, []byte("|UNLOCK(1)")) {
		t.Errorf("the read had to wait for the lock to expire: %v", err)
	}
}

func TestAMountOutlastsALoginThatGetsNoAnswer(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	// The first connection to the master is our own check of the key. The second is mfsmount's.
	bt.Must(t, c.C1.Command("nft", fmt.Sprintf(`table ip busy {
		chain out {
			type filter hook output priority -10
			tcp dport %d tcp flags & (syn | ack) == syn numgen inc mod 1000 == 1 ct mark set 1
			ct mark 1 tcp flags psh counter drop
		}
	}`, v.Port+clientPort)).Run())

	dir := c.C1.Mount(v, model.OwnAccess, "job")
	bt.Write(t, dir+"/file", []byte("data"))
	bt.Expect(t, c.S2.Mount(v, model.OwnAccess, "copy")+"/file", []byte("data"))
	if rules, err := c.C1.Command("nft", "list table ip busy").Output(); err != nil || bytes.Contains(rules, []byte("packets 0 ")) {
		t.Errorf("no login was held up: %v\n%s", err, rules)
	}
}

func TestUnmountFreesAProcessFromDeadServers(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	job := c.C1.Command("sh", "-c", `exec 3>open; while echo line >>log; do sleep 0.05; done`)
	job.Dir = dir
	bt.Must(t, job.Start())
	bt.Eventually(t, "the job's start", func() bool { _, err := os.Stat(dir + "/log"); return err == nil })
	c.S1.Signal("", unix.SIGSTOP)

	c.C1.Unmount("job")
	bt.Must(t, job.Wait())
	c.Do(bt.Destroy, v)
	c.CheckNothingIsLeft(v)
}

func TestUnmountTellsOfWritesThatNeverArrived(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	dir := c.C1.Mount(v, model.OwnAccess, "job")
	c.C1.Mount(v, model.OwnAccess, "idle")
	file, err := os.Create(dir + "/mapped")
	bt.Must(t, err, file.Truncate(4096))
	memory, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED)
	bt.Must(t, err, file.Close())
	copy(memory, "never closed again")
	c.S1.Signal(mfschunkserver.Name, unix.SIGSTOP)
	bt.Must(t, unix.Munmap(memory))
	wantError(t, c.C1.Do(bt.Call{Method: bt.Unmount, Path: filepath.Dir(dir), Limit: 6 * time.Second}), backend.ErrUnflushed.Error())

	// A mount that is in use elsewhere is no loss, and is not waited for.
	elsewhere := c.C1.Command("unshare", "--mount", "sh", "-c", `cd "$0" && echo there && read _`, c.C1.Mount(v, model.OwnAccess, "shared"))
	input, inErr := elsewhere.StdinPipe()
	output, err := elsewhere.StdoutPipe()
	bt.Must(t, inErr, err, elsewhere.Start())
	_, err = output.Read(make([]byte, 1))
	bt.Must(t, err)
	c.C1.Unmount("shared")
	bt.Must(t, input.Close())
	_ = elsewhere.Wait() // its read fails

	// A client with nothing to send needs no server.
	c.S1.Signal("", unix.SIGSTOP)
	c.C1.Unmount("idle")
}

func TestServeNeverFormats(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Plan(c.S1)
	v.Made = 1
	drive, marker := string(v.Slices[0].Drive), bytes.Repeat([]byte("other data"), 100)
	bt.Must(t, os.WriteFile(drive, marker, 0))
	for _, method := range []bt.Method{bt.Serve, bt.Create} {
		wantError(t, c.Begin(method, v)(), "no longer holds")
	}
	device, err := os.Open(drive)
	bt.Must(t, err)
	defer device.Close()
	start := make([]byte, len(marker))
	if _, err := device.Read(start); err != nil || !bytes.Equal(start, marker) {
		t.Errorf("the drive was written: %v", err)
	}
}

func TestCreateWaitsForEveryServer(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Extend(c.Create(c.Plan(c.S1)), c.S2)
	if c.S1.Do(bt.Call{Method: bt.Create, Volume: v, Limit: 3 * time.Second}) == nil {
		t.Error("Create returned before the second server had begun")
	}
}

// A stage-out tells a changed file by its times, which the client sends after the data.
func TestUnmountReturnsOnlyOnceTheTimesHaveArrived(t *testing.T) {
	t.Parallel()
	c := bt.NewCluster(t, subject)
	v := c.Create(c.Plan(c.S1))
	mover := c.S2.Mount(v, model.OwnAccess, "copy")
	longAgo := time.Unix(1e9, 0)
	for round := range 4 {
		name := fmt.Sprint("/", round)
		dir := c.C1.Mount(v, model.OwnAccess, "job")
		bt.Write(t, dir+name, []byte("before"))
		bt.Must(t, os.Chtimes(dir+name, longAgo, longAgo))
		file, err := os.OpenFile(dir+name, os.O_WRONLY, 0)
		bt.Must(t, err)
		_, err = file.WriteString("after!")
		bt.Must(t, err, file.Close())
		c.C1.Unmount("job")
		if info, err := os.Stat(mover + name); err != nil || info.ModTime().Equal(longAgo) {
			t.Errorf("round %d: the file does not look changed: %v", round, err)
		}
	}
}
