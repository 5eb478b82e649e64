package stage

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// A member is one entry of a test's tar. The text is a file's content, or a link's target.
type member struct {
	kind byte
	name string
	mode int64
	text string
}

const memberTime = 1_500_000_000

func (s *site) tarOf(members ...member) string {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, m := range members {
		h := &tar.Header{Typeflag: m.kind, Name: m.name, Mode: m.mode, ModTime: time.Unix(memberTime, 0), Linkname: m.text}
		if m.kind == tar.TypeReg {
			h.Linkname, h.Size = "", int64(len(m.text))
		}
		s.check(archive.WriteHeader(h))
		_, err := io.WriteString(archive, m.text[:h.Size])
		s.check(err)
	}
	s.check(archive.Close())
	return packed.String()
}

func TestAnArchiveIsStagedInWithItsRights(t *testing.T) {
	for _, name := range []string{"fresh buffer", "buffer in use", "verified"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			endsInZeros := "data" + strings.Repeat("\x00", 1<<20)
			members := []member{
				{tar.TypeDir, "locked/", 0o555, ""},
				{tar.TypeReg, "locked/program", 0o6755, "run"},
				{tar.TypeReg, "late/secret", 0o600, "old"},
				{tar.TypeReg, "invented/holes", 0o664, endsInZeros},
				{tar.TypeDir, "late/", 0o700, ""},
				{tar.TypeSymlink, "link", 0o777, "late/secret"},
				{tar.TypeFifo, "pipe", 0o644, ""},
			}
			want := contents{"plain": "p", "x/locked/program": "run", "x/late/secret": "new", "x/invented/holes": endsInZeros}
			for i := range 20 { // more than are flushed one by one
				members = append(members, member{tar.TypeReg, fmt.Sprint("many/", i), 0o644, ""})
				want[fmt.Sprint("x/many/", i)] = ""
			}
			members = append(members, member{tar.TypeReg, "late/secret", 0o600, "mid"}, member{tar.TypeReg, "late/secret", 0o600, "new"})
			s.write(s.central+"/in.tar", s.tarOf(members...))
			s.write(s.striped+"/plain", "p")
			t.Cleanup(func() { s.check(os.Chmod(s.striped+"/x/locked", 0o755)) })

			j := s.job(false, line(model.Archive, s.central+"/in.tar", "x"))
			if name == "buffer in use" {
				j = s.move(false, j.StageIn.Stages[0])
			}
			j.Verify = name == "verified"
			j.Umask = new(fs.FileMode(0o027))
			for range 2 { // a retry finds everything in its way
				moved := s.succeed(j)
				whole := moved.Files == 26 && moved.FoundFiles == 26 && moved.Bytes == model.Size(12+len(endsInZeros)) && moved.FoundBytes == moved.Bytes
				if !whole || moved.SkippedCount != 1 || moved.Skipped[0].Path != s.central+"/in.tar/pipe" || moved.Verified != j.Verify {
					t.Errorf("moved %+v", moved)
				}
				s.expect(s.striped, want)
				s.sh(fmt.Sprintf(`cd $B/x; test "$(stat -c %%a . locked locked/program late late/secret invented invented/holes | xargs)" = "750 555 755 700 600 750 664"
					test $(stat -c %%Y locked late link late/secret | uniq) = %d; test $(cat link) = new
					test -z "$(find . ! -user $(id -u) -o ! -group $(id -g))"; test $(stat -c %%b invented/holes) -lt 100`, memberTime))
			}
		})
	}
}

func TestABadArchiveFailsOnlyItsOwnPaths(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(s.central+"/good", "g")
	s.write(s.central+"/astray.tar", s.tarOf(
		member{tar.TypeReg, "../up", 0o644, "x"},
		member{tar.TypeReg, s.central + "/absolute", 0o644, "x"},
		member{tar.TypeLink, "climbs", 0o644, "../good"},
		member{tar.TypeLink, "rooted", 0o644, s.central + "/good"},
		member{tar.TypeReg, "planted/good", 0o644, "x"},
		member{tar.TypeLink, "foreign", 0o644, "planted/good"},
		member{tar.TypeSymlink, "exit", 0o777, s.central},
		member{tar.TypeReg, "exit/good", 0o644, "x"},
		member{tar.TypeLink, "through", 0o644, "exit/good"},
		member{tar.TypeSymlink, "alias", 0o777, s.central + "/good"},
		member{tar.TypeReg, "alias", 0o644, "own"},
		member{tar.TypeReg, strings.Repeat("d/", 1001) + "deep", 0o644, "x"},
		member{tar.TypeReg, "fine", 0o644, "f"},
	))
	s.write(s.central+"/short.tar", s.tarOf(member{tar.TypeReg, "cut", 0o644, strings.Repeat("x", 5000)})[:2048])
	s.sh("mkdir links; ln -s $PWD links/planted")
	o := s.fail(s.job(false,
		line(model.Directory, s.central+"/links", "a"),
		line(model.Archive, s.central+"/astray.tar", "a"),
		line(model.Archive, s.central+"/short.tar", "b"),
		line(model.Archive, s.central+"/absent.tar", "c"),
		line(model.File, s.central+"/good", "good"),
	))
	for _, want := range []model.Problem{
		{Path: "/astray.tar/../up", Reason: "leads out of the destination"},
		{Path: "/climbs", Reason: "no file that the archive has brought"},
		{Path: "/rooted", Reason: "no file that the archive has brought"},
		{Path: "/foreign", Reason: "no file that the archive has brought"},
		{Path: "/through", Reason: "no file that the archive has brought"},
		{Path: "/planted/good", Reason: "is a symbolic link"},
		{Path: "/deep", Reason: "1000 directories deep"},
		{Path: "/astray.tar/exit/good", Reason: `"$DW_JOB_STRIPED/a/exit" is a symbolic link`},
		{Path: "/short.tar/cut", Reason: "cut short"},
		{Path: "/absent.tar", Reason: "no such file"},
	} {
		if !slices.ContainsFunc(o.Transfer.Failures, func(p model.Problem) bool {
			return strings.HasSuffix(p.Path, want.Path) && strings.Contains(p.Reason, want.Reason)
		}) {
			t.Errorf("%v lacks %v", o.Transfer.Failures, want)
		}
	}
	if o.Outage {
		t.Error("a bad archive counts as an outage")
	}
	s.expect(s.striped, contents{"good": "g", "a/fine": "f", "a/alias": "own", "a" + s.central + "/absolute": "x"})
	s.sh("test $(cat good) = g; test ! -e absolute")
}

func TestAnArchiveIsReadAsTheUserAndWithinBounds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.mountCentral()
	archive := s.tarOf(member{tar.TypeReg, "f", 0o644, "f"})
	s.check(os.WriteFile(s.central+"/roots.tar", []byte(archive), 0o640))
	s.fail(s.job(false, line(model.Archive, s.central+"/roots.tar", ".")), "permission denied")

	s.write(s.dir+"/local/in.tar", archive)
	j := s.job(false, line(model.Archive, s.dir+"/local/in.tar", "."))
	j.CentralRoots = []string{s.central + "/"}
	s.fail(j, "not on central storage")
	s.expect(s.striped, contents{})
}

func TestAnArchiveObeysTheRateAndShowsProgress(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	s := newSite(t)
	text := strings.Repeat("x", 1<<20)
	s.write(s.central+"/in.tar", s.tarOf(member{tar.TypeReg, "f", 0o644, text}))
	j := s.job(false, line(model.Archive, s.central+"/in.tar", "."))
	j.Rate = model.KiB // it can end only because the first report of a part of the file lifts this
	inbox := make(chan model.PeerMessage, 1)
	lifted := false
	o := Run(t.Context(), j, Line{Inbox: inbox, Progress: func(now model.Transfer) {
		if !lifted && now.Bytes > 0 && now.Bytes < now.FoundBytes {
			lifted = true
			inbox <- model.PeerMessage{Rate: model.PiB}
		}
	}})
	if o.Error != "" || !lifted {
		t.Errorf("the outcome is %+v, and progress was shown: %v", o, lifted)
	}
	s.expect(s.striped, contents{"f": text})
}

func TestHardLinksKeepTheVersionThatTheyWereMadeTo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(s.central+"/in.tar", s.tarOf(
		member{tar.TypeReg, "./a", 0o644, "one"},
		member{tar.TypeLink, "d/b", 0o644, "./a"},
		member{tar.TypeLink, "c", 0o644, "d/b"},
		member{tar.TypeLink, "c", 0o644, "a"},
		member{tar.TypeLink, "a", 0o644, "a"},
		member{tar.TypeReg, "a", 0o644, "two"},
		member{tar.TypeFifo, "pipe", 0o644, ""},
		member{tar.TypeLink, "pipe2", 0o644, "pipe"},
	))
	in := line(model.Archive, s.central+"/in.tar", "x")
	for _, j := range []Job{s.job(false, in), s.move(false, in)} {
		if moved := s.succeed(j); moved.SkippedCount != 2 {
			t.Errorf("moved %+v", moved)
		}
		s.expect(s.striped+"/x", contents{"a": "two", "d/b": "one", "c": "one"})
		s.sh("test $B/x/c -ef $B/x/d/b")
	}
}

// The tree has no time with a fraction, which most formats would lose.
const awkwardTree = `mkdir -p tree/empty tree/locked; cd tree; long=$(printf %090d 0); mkdir $long
	echo a >$long/$long; echo b >"$(printf 'caf\351')"; echo c >'é 字'; echo d >locked/f; : >nothing; seq 300000 >large
	ln -s locked/f link; chmod 750 large; chmod 555 locked; find . -exec touch -h -d @1500000000 {} +; cd ..
`

// sameTrees defines a shell function that compares names, types, modes, times, links and contents.
const sameTrees = `show() { (cd $1; find . -mindepth 1 \( -type l -printf '%p %l\n' \) -o -printf '%p %y %m %n %T@\n' | sort); }
	same() { diff -r --no-dereference $1 $2; test "$(show $1)" = "$(show $2)"; }
`

func needArchivers(t *testing.T) {
	for _, program := range []string{"tar", "gzip", "zstd", "zip", "unzip", "python3"} {
		need.Program(t, program, program)
	}
}

// unlockAtEnd lets a test that is not root's remove its read-only directories.
func (s *site) unlockAtEnd() { s.Cleanup(func() { s.sh("chmod -R u+rwX . $B") }) }

func TestWhatRealProgramsPackIsUnpacked(t *testing.T) {
	t.Parallel()
	needArchivers(t)
	s := newSite(t)
	s.unlockAtEnd()
	s.sh(awkwardTree + `(cd tree; zip -qry ../plain.zip .; zip -qry -fz ../zip64.zip .); cp -a tree linked; ln linked/large linked/empty/again
		touch -d @1500000000 linked/empty; cd linked
		for format in gnu oldgnu pax ustar; do tar -H $format -cf ../$format.tar .; done
		tar -czf ../gzip.tgz -- *; tar --zstd -cf ../zstd.tzst .; tar -V label -g ../snapshot -cf ../dump.tar .
		tar -H pax --pax-option comment=global -cf ../global.tar .; find . -depth | tar --no-recursion -T - -cf ../depth.tar; cd ..
		(head -c 5000 gnu.tar | gzip; tail -c +5001 gnu.tar | gzip; head -c 999 /dev/zero) >members.tgz`)
	var lines []model.Stage
	for name := range strings.FieldsSeq("plain.zip zip64.zip gnu.tar oldgnu.tar pax.tar ustar.tar gzip.tgz zstd.tzst dump.tar global.tar depth.tar members.tgz") {
		lines = append(lines, line(model.Archive, s.central+"/"+name, name))
	}
	j := s.job(false, lines...)
	s.succeed(j)
	s.succeed(j) // a retry finds read-only directories in its way
	s.sh(sameTrees + `for x in $B/*.zip; do same tree $x; done; for x in $B/*.t*; do same linked $x; done`)
}

func TestSparseMembersCountForWhatTheyTake(t *testing.T) {
	t.Parallel()
	needArchivers(t)
	s := newSite(t)
	s.sh(`truncate -s 1T holes; for i in $(seq 40); do echo $i | dd of=holes bs=1G seek=$i conv=notrunc status=none; done; echo end >after
		tar -S -cf gnu.tar holes after; for v in 0.0 0.1 1.0; do tar -S -H pax --sparse-version $v -cf $v.tar holes after; done`)
	for _, name := range []string{"gnu", "0.0", "0.1", "1.0"} {
		j := s.job(false, line(model.Archive, s.central+"/"+name+".tar", name))
		j.Capacities = map[string]model.Size{"": model.MiB}
		j.Verify = true
		s.succeed(j)
	}
	if moved := s.succeed(s.job(true, line(model.Archive, s.central+"/gnu.tar", "gnu"))); moved.Untouched != 1 {
		t.Errorf("moved %+v", moved)
	}
	s.succeed(s.job(true, line(model.Archive, s.central+"/ours.tar", "gnu")))
	s.succeed(s.job(false, line(model.Archive, s.central+"/ours.tar", "ours")))
	s.sh(`mkdir $B/theirs; tar -C $B/theirs -xf ours.tar; /usr/bin/python3 -m tarfile -e ours.tar $B/python; test $(stat -c %s ours.tar) -lt 999999
		for d in $B/*; do test $(stat -c %s $d/holes) = $((1<<40)); test $(stat -c %b $d/holes) -lt 2000; test $(cat $d/after) = end
			test $(dd if=$d/holes bs=1 skip=$((37<<30)) count=2 status=none) = 37; done`)
}

func TestAnArchiveThatDoesNotFitIsRefusedEarly(t *testing.T) {
	t.Parallel()
	needArchivers(t)
	s := newSite(t)
	s.sh(`echo 1 >first; yes | head -c 3M >large; echo 2 >last; tar -cf in.tar first large last; gzip -k in.tar; zip -q in.zip first large last`)
	for name, want := range map[string]contents{"in.tar": {}, "in.zip": {}, "in.tar.gz": {"first": "1\n"}} {
		j := s.job(false, line(model.Archive, s.central+"/"+name, "."))
		j.Capacities = map[string]model.Size{"": 2 * model.MiB}
		if o := s.fail(j, "2MiB", "raise the buffer's capacity="); o.Outage || o.Transfer.FailureCount != 1 {
			t.Errorf("%s: the outcome is %+v", name, o)
		}
		s.expect(s.striped, want)
		s.sh("rm -f $B/first")
	}
}

func TestUnpackingNeverFillsTheBuffer(t *testing.T) {
	t.Parallel()
	need.Root(t)
	needArchivers(t)
	s := newSite(t)
	s.check(syscall.Mount("buffer", s.top, "tmpfs", 0, "size=8m,nr_inodes=500"))
	t.Cleanup(func() { s.check(syscall.Unmount(s.top, syscall.MNT_DETACH)) })
	s.volume("job")
	s.sh(`yes | head -c 5M >large; tar -czf large.tgz large; mkdir small none; split -b 20K large small/; tar -czf small.tgz small
		(cd none; touch $(seq 600)); tar -czf none.tgz none`)
	unpack := func(name, to string) model.Stage { return line(model.Archive, s.central+"/"+name+".tgz", to) }
	for _, name := range []string{"large", "small"} {
		for range 2 { // a retry needs no room for what it replaces
			s.succeed(s.job(false, unpack(name, "a")))
		}
		if s.fail(s.job(false, unpack(name, "b")), "expands past the buffer").Outage {
			t.Errorf("%s has filled the buffer", name)
		}
		s.sh("rm -r $B/*")
	}
	if s.fail(s.job(false, unpack("large", "a"), unpack("large", "b")), "expands past the buffer").Outage ||
		s.fail(s.job(false, unpack("none", "c")), "inodes").Outage {
		t.Error("the buffer has been filled")
	}
}
