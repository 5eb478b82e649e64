package stage

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

const tarType model.StageType = "test-tar"

// The worker is this same program, so it knows the type too.
func init() { sources[tarType] = tarSource{} }

// A tarSource is a source that is no directory. It unpacks a tar on the way in, and packs one on the way out.
type tarSource struct{}

func (tarSource) addTo(_ context.Context, p *plan, line model.Stage) {
	kind := mover.Directory
	if p.out {
		kind = mover.File
	}
	item, ok := p.newItem(kind, line.Central, line.Buffer)
	if !ok {
		return
	}
	item.Stream = unpacker(item.Source)
	if p.out {
		item.Stream = packer(item.Source)
	}
	p.items = append(p.items, item)
}

// An unpacker is the path of a tar.
type unpacker string

func (path unpacker) Entries(context.Context) iter.Seq2[mover.Entry, error] {
	return func(yield func(mover.Entry, error) bool) {
		file, err := os.Open(string(path))
		if err != nil {
			yield(mover.Entry{}, cause(err))
			return
		}
		defer file.Close()
		for members := tar.NewReader(file); ; {
			h, err := members.Next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(mover.Entry{}, err)
				}
				return
			}
			e := mover.Entry{Path: h.Name, Mode: h.FileInfo().Mode(), ModTime: h.ModTime, Size: h.Size, Content: members, Link: h.Linkname}
			if !yield(e, nil) {
				return
			}
		}
	}
}

// A packer is the path of a directory.
type packer string

func (path packer) Entries(context.Context) iter.Seq2[mover.Entry, error] {
	return func(yield func(mover.Entry, error) bool) {
		r, w := io.Pipe()
		defer r.Close()
		go func() {
			archive := tar.NewWriter(w)
			w.CloseWithError(errors.Join(archive.AddFS(os.DirFS(string(path))), archive.Close()))
		}()
		yield(mover.Entry{Path: ".", Mode: 0o644, Size: -1, Content: r}, nil)
	}
}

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

func TestAStreamIsStagedInWithItsRights(t *testing.T) {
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

			j := s.job(false, line(tarType, s.central+"/in.tar", "x"))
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

func TestABadStreamFailsOnlyItsOwnPaths(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write(s.central+"/good", "g")
	s.write(s.central+"/astray.tar", s.tarOf(
		member{tar.TypeReg, "../up", 0o644, "x"},
		member{tar.TypeReg, s.central + "/absolute", 0o644, "x"},
		member{tar.TypeSymlink, "exit", 0o777, s.central},
		member{tar.TypeReg, "exit/good", 0o644, "x"},
		member{tar.TypeReg, "fine", 0o644, "f"},
	))
	s.write(s.central+"/short.tar", s.tarOf(member{tar.TypeReg, "cut", 0o644, strings.Repeat("x", 5000)})[:2048])
	o := s.fail(s.job(false,
		line(tarType, s.central+"/astray.tar", "a"),
		line(tarType, s.central+"/short.tar", "b"),
		line(tarType, s.central+"/absent.tar", "c"),
		line(model.File, s.central+"/good", "good"),
	))
	for _, want := range []model.Problem{
		{Path: "/astray.tar/../up", Reason: "leads out of the destination"},
		{Path: "/absolute", Reason: "leads out of the destination"},
		{Path: "/astray.tar/exit/good", Reason: `"$DW_JOB_STRIPED/a/exit" is a symbolic link`},
		{Path: "/short.tar/cut", Reason: "unexpected EOF"},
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
	s.expect(s.striped, contents{"good": "g", "a/fine": "f"})
	s.sh("test $(cat good) = g; test ! -e absolute")
}

func TestAStreamIsReadAsTheUserAndWithinBounds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.mountCentral()
	archive := s.tarOf(member{tar.TypeReg, "f", 0o644, "f"})
	s.check(os.WriteFile(s.central+"/roots.tar", []byte(archive), 0o640))
	s.fail(s.job(false, line(tarType, s.central+"/roots.tar", ".")), "permission denied")

	s.write(s.dir+"/local/in.tar", archive)
	j := s.job(false, line(tarType, s.dir+"/local/in.tar", "."))
	j.CentralRoots = []string{s.central + "/"}
	s.fail(j, "not on central storage")
	s.expect(s.striped, contents{})
}

func TestAStreamObeysTheRateAndShowsProgress(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	s := newSite(t)
	text := strings.Repeat("x", 1<<20)
	s.write(s.central+"/in.tar", s.tarOf(member{tar.TypeReg, "f", 0o644, text}))
	j := s.job(false, line(tarType, s.central+"/in.tar", "."))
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

func TestAStreamIsStagedOutAsOneFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("mkdir $B/a $B/b; printf a >$B/a/f; printf b >$B/b/g; printf old >out.tar; chmod 600 out.tar")
	pack := func(directory string) model.Stage { return line(tarType, s.central+"/out.tar", directory) }

	s.fail(s.job(true, pack("absent")), "$DW_JOB_STRIPED/absent")
	lossy := s.job(true, pack("a"))
	lossy.StageOut.PossibleLoss = "the power was cut"
	s.fail(lossy, "is not replaced: the power was cut")
	s.expect(s.central, contents{"out.tar": "old"})
	s.fail(s.job(true, pack("b"), pack("a")), "can hold only one")

	j := s.job(true, pack("a"))
	j.StageOut.WantLeftovers = true
	if moved := s.succeed(j); moved.Files != 1 || moved.Bytes == 0 || moved.Bytes != moved.FoundBytes || moved.Leftovers.Files != 1 {
		t.Errorf("moved %+v", moved)
	}
	s.sh("test $(stat -c %a out.tar) = 600")
	s.succeed(s.job(false, line(tarType, s.central+"/out.tar", "back")))
	s.expect(s.striped+"/back", contents{"f": "a"})
}
