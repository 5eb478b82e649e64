package cache_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
)

// writeMapped copies a file into another through a mapping, which it ends before the close or after it.
func (s *site) writeMapped(file *os.File, from string, closeFirst bool) {
	data, err := os.ReadFile(from)
	s.must(err)
	pages, err := unix.Mmap(int(file.Fd()), 0, len(data), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	s.must(err)
	if closeFirst {
		s.must(file.Close())
	}
	copy(pages, data)
	s.must(unix.Munmap(pages))
	file.Close() // what was lost shows at the stage-out
}

func TestWritesThroughAMappingAreSaved(t *testing.T) {
	for _, passthrough := range []bool{true, false} {
		t.Run(fmt.Sprint("passthrough=", passthrough), func(t *testing.T) {
			s := newSite(t)
			s.sh(s.Central, "head -c 300K /dev/urandom >new; for i in 0 1 2 3; do truncate -r new $i; done; touch -d 2020-02-02 ?")
			s.NoPassthrough = !passthrough
			s.begin()
			for i := range 4 {
				path := fmt.Sprint(s.a, "/", i)
				if i < 2 { // a reader that comes first decides how the kernel maps it
					s.open(path, os.O_RDONLY)
				}
				s.writeMapped(s.open(path, os.O_RDWR), s.Central+"/new", i%2 == 1)
			}
			s.sh(s.b, "cmp 0 $C/new; cmp 2 $C/new")
			s.end(0)
			s.want(s.Central, "for i in ?; do cmp new $i; done; find ? -mmin +60", "")
		})
	}
}

func TestAppendsFromTwoNodesAllArrive(t *testing.T) {
	s := newSite(t)
	s.begin()
	s.want(s.top, `exec 3>>$A/held 4>>$B/held; for i in $(seq 100); do echo a$i >&3; echo b$i >&4; done; exec 3>&- 4>&-
		for n in $A $B; do for i in $(seq 100); do echo $n$i >>$n/reopened; done & done; wait; cat $A/held $B/reopened | sort -u | wc -l`, "400")
	s.end(0)
	s.want(s.Central, "cat held reopened | sort -u | wc -l", "400")
}

func TestLocksHoldAcrossNodes(t *testing.T) {
	fcntl := func(command int) func(*os.File, int16) error {
		return func(f *os.File, kind int16) error {
			return unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind, Start: 10, Len: 5})
		}
	}
	for name, lock := range map[string]func(*os.File, int16) error{
		"fcntl": fcntl(unix.F_SETLK), "open file description": fcntl(unix.F_OFD_SETLK),
		"flock": func(f *os.File, kind int16) error {
			how := map[int16]int{unix.F_RDLCK: unix.LOCK_SH, unix.F_WRLCK: unix.LOCK_EX, unix.F_UNLCK: unix.LOCK_UN}[kind]
			return unix.Flock(int(f.Fd()), how|unix.LOCK_NB)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.begin()
			refused := func(when string, f *os.File, kind int16) {
				t.Helper()
				if err := lock(f, kind); !errors.Is(err, unix.EAGAIN) {
					t.Fatalf("%s: got %v", when, err)
				}
			}
			s.sh(s.a, ": >f")
			reader, second := s.open(s.a+"/f", os.O_RDONLY), s.open(s.b+"/f", os.O_RDWR)
			s.must(lock(reader, unix.F_RDLCK), lock(second, unix.F_RDLCK))
			refused("beside a reader", second, unix.F_WRLCK)
			s.write(second, "written")
			s.must(second.Close())
			s.until("grep written f")
			s.stopServer(syscall.SIGKILL)
			s.serve()
			second = s.open(s.b+"/f", os.O_RDWR)
			refused("after a write-back and a restart", second, unix.F_WRLCK)
			s.must(reader.Close())
			s.await("the lock of a closed file", func() bool { return lock(second, unix.F_WRLCK) == nil })

			first := s.open(s.a+"/f", os.O_RDWR)
			refused("beside a writer", first, unix.F_RDLCK)
			s.write(second, "under the lock")
			s.must(lock(second, unix.F_UNLCK), lock(first, unix.F_WRLCK))
			if st, err := first.Stat(); err != nil || st.Size() != 14 {
				t.Errorf("the next holder sees %v: %v", st, err)
			}
			s.must(s.nodes[0].Process.Kill())
			s.await("the lock of a dead node", func() bool { return lock(second, unix.F_WRLCK) == nil })
		})
	}
}

func TestLocksWaitAndEndWithTheirHolders(t *testing.T) {
	s := newSite(t)
	s.begin()
	s.want(s.a, `echo 0 >count
		for n in $A $B $A; do for i in $(seq 10); do flock $n/count sh -c 'echo $(($(cat $0) + 1)) >$0' $n/count; done & done; wait
		cat count; for i in $(seq 20); do flock -n count true; done
		exec 3<count; flock 3; timeout 0.2 flock $B/count echo stolen || echo $?
		rm count; : >next; flock -n next echo free`, "30\n124\nfree")
	first, second := s.open(s.a+"/next", os.O_RDWR), s.open(s.b+"/next", os.O_RDWR)
	found := unix.Flock_t{Type: unix.F_WRLCK}
	s.must(unix.FcntlFlock(first.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 10, Len: 5}),
		unix.FcntlFlock(second.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 15}),
		unix.FcntlFlock(second.Fd(), unix.F_GETLK, &found))
	if found.Type != unix.F_WRLCK || found.Start != 10 || found.Len != 5 {
		t.Errorf("the other node's lock is %+v", found)
	}
	s.must(s.open(s.a+"/next", os.O_RDONLY).Close()) // any close ends a process's locks
	s.must(unix.FcntlFlock(second.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
}

func TestTimesAreThoseOfTheDirectory(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "for f in appended emptied cut touched source; do seq 9 >$f; done; : >empty; touch -d 2020-02-02 *")
	s.begin()
	s.sh(s.a, `echo >>appended; : >emptied; : >empty; truncate -s 2 cut; touch touched; cp -p source copy
		mkdir d; echo new >d/f; touch -d 2020-02-02 d
		echo 1 >first; sleep 0.02; echo 2 >second; sleep 0.02; echo 3 >>first; test first -nt second`)
	const times = "stat -c '%n %y' * d/f"
	seen := s.sh(s.b, times)
	s.want(s.b, "find * -mmin +60", "copy\nd\nsource")
	s.sh(s.a, "cp -p source last")
	s.end(0)
	s.want(s.Central, "date -r last +%Y; rm last; "+times, "2020\n"+seen)
}

func TestOnlyTheJobsCallsMoveTheChangeTime(t *testing.T) {
	s := newSite(t)
	s.begin()
	s.sh(s.a, "seq 9 >f")
	ctime := func() time.Time {
		var st unix.Stat_t
		s.must(unix.Stat(s.b+"/f", &st))
		return time.Unix(st.Ctim.Unix())
	}
	before := ctime()
	s.until("test -s f")
	if now := ctime(); !now.Equal(before) {
		t.Errorf("the write-back moved it from %v to %v", before, now)
	}
	for name, call := range map[string]func() error{
		"truncate": func() error { return os.Truncate(s.a+"/f", 2) },
		"rename":   func() error { return errors.Join(os.Rename(s.a+"/f", s.a+"/g"), os.Rename(s.a+"/g", s.a+"/f")) },
	} {
		before = ctime()
		time.Sleep(20 * time.Millisecond) // file times move with the kernel's tick
		s.must(call())
		if !ctime().After(before) {
			t.Errorf("%s left it at %v", name, before)
		}
	}
}

func TestNewFilesGetTheRightsThatTheDirectoryGives(t *testing.T) {
	need.Program(t, "setfacl", "acl")
	s := newSite(t)
	s.sh(s.Central, `for top in direct cached; do mkdir -p $top/{acl,plain}; chgrp 54330 $top/acl; chmod 2770 $top/acl
		setfacl -d -m g::rwx,o::-,u:54323:rx $top/acl; done`)
	s.begin()
	const work = `for mask in 027 077 002; do umask $mask; for d in acl plain; do
		echo new >$d/f$mask; mkdir $d/d$mask; mkfifo $d/p$mask; done; done; umask 022
		echo old >plain/edited; setfacl -m u:54323:rw,g::- plain/edited; sed -i s/old/new/ plain/edited
		echo old >plain/setuid; chmod 6755 plain/setuid; echo new >>plain/setuid; install -m 4755 plain/f002 plain/installed`
	const rights = "getfacl -n */*"
	want := s.sh(s.Central+"/direct", work+"; "+rights)
	s.want(s.a+"/cached", work+"; "+rights, want)
	s.end(0)
	s.want(s.Central+"/cached", rights, want)
	s.want(s.Central+"/cached", "stat -c %a acl/f027 plain/f027", "660\n640")
}

func TestPathsMayBeOfAnyLength(t *testing.T) {
	s := newSite(t)
	s.begin()
	down := "for i in $(seq 17); do mkdir -p $n; cd -P $n; done; "
	down = "n=" + strings.Repeat("x", 255) + "; " + down
	s.want(s.a, down+"echo deep >$n; chmod 600 $n; ln $n link; ln -s link s; mv s t; cat t; "+
		"rm link t; mkfifo p; rm p; mkdir d; rmdir d; ls | wc -l", "deep\n1")
	s.end(0)
	s.want(s.Central, down+"cat $n; ls -A | wc -l", "deep\n1")
}

func TestADirectoryThatSomebodyElseReplacedIsNotMistakenForItsSuccessor(t *testing.T) {
	s := newSite(t)
	s.sh(s.Central, "mkdir run; echo first >run/input")
	s.begin()
	s.want(s.a+"/run", "mv $C/run $C/run.1; mkdir $C/run; echo second >$C/run/input; cat input 2>&1 || cat $A/run/input",
		"cat: input: Stale file handle\nsecond")
}

// The same commands run in the cache, on either node and through crashes of its server, and in a plain directory.
func TestRandomUseMatchesAPlainDirectory(t *testing.T) {
	seed := uint64(1)
	if text := os.Getenv("CACHE_SEED"); text != "" {
		seed, _ = strconv.ParseUint(text, 10, 64) // zero is as good as any
	}
	s, random := newSite(t), rand.New(rand.NewPCG(seed, 0))
	s.sh(s.Central, "mkdir cached plain")
	s.begin()
	name := func() string { return []string{"", "", "d/", "e/"}[random.IntN(4)] + string(rune('f'+random.IntN(3))) }
	commands := []string{
		"seq $n >$a", "seq $n >$a", "seq $n >>$a", "seq $n 1<>$a", ": <>$a", "truncate -s $n $a", "cksum $a", "stat -c '%s %a %h' $a",
		"ls -A . $d", "rm -f $a", "mv -f $a $b", "ln $a $b", "cp $a $b", "sed -i 1d $a", "chmod 400 $a", "chmod 640 $a",
		"touch -d 2020-02-02 $a", "mkdir $d", "mkdir $d", "rm -rf $d", "mv -T $d $e", "chmod 555 $d", "chmod 755 $d",
		"{ seq 9; mv -f $a $b; seq $n; } >>$a",
	}
	for turn := range 8 {
		var script string
		for range 25 {
			d := random.IntN(2)
			script += fmt.Sprintf("a=%s b=%s d=%c e=%c n=%d; { %s; } 2>/dev/null || echo failed\n",
				name(), name(), 'd'+d, 'e'-d, random.IntN(20_000), commands[random.IntN(len(commands))])
		}
		s.want([]string{s.a, s.b}[turn%2]+"/cached", script, s.sh(s.Central+"/plain", script))
		if random.IntN(2) == 0 {
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond) // so that it falls among the write-backs
			s.stopServer(syscall.SIGKILL)
			s.serve()
		}
	}
	s.end(0)
	const list = "find . -type f -printf '%p %m %n %TY ' -exec cksum {} \\; -o -printf '%p %m\\n' | sort"
	s.want(s.Central+"/cached", list, s.sh(s.Central+"/plain", list))
}
