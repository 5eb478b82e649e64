package model

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// The most that a record can take as JSON, if its text needs no escapes. An escape takes six bytes for one.
const (
	maxBufferBytes = 5 << 20
	// A buffer has this much more for each node and each slice, with names of 64 bytes.
	maxBytesPerNode  = 1 << 10
	maxBytesPerSlice = 2 << 10
	maxHostBytes     = 40 << 10
	maxDriveBytes    = 20 << 10
)

// filler makes text of a size, which differs each time.
type filler struct{ made int }

func (f *filler) text(size int) string {
	f.made++
	return fmt.Sprint(f.made, strings.Repeat("x", size))[:size]
}

func (f *filler) names(count int) (names []string) {
	for range count {
		names = append(names, f.text(64))
	}
	slices.Sort(names)
	return names
}

// outcome is larger than the limits in every way. Its entries have the size that fills a list best.
func (f *filler) outcome() Outcome {
	t := &Transfer{Helpers: map[string]Size{}}
	for range 2 * MaxListed {
		p := Problem{f.text(320), f.text(330)}
		for _, list := range t.problemLists() {
			*list = append(*list, p)
		}
		t.Notes = append(t.Notes, f.text(650))
		t.Leftovers.Largest = append(t.Leftovers.Largest, Leftover{Path: f.text(5000)})
	}
	for _, name := range f.names(2 * maxHelpers) {
		t.Helpers[name] = MaxSize
	}
	return Outcome{Error: f.text(100_000), Lingering: true, Swapping: true, Processes: slices.Repeat([]int{1 << 22}, 10_000), Transfer: t}
}

// worstBuffer has all that the limits allow at once, which is more than any one life could gather.
func worstBuffer(t *testing.T, nodeCount, sliceCount int) *Buffer {
	const directiveLines, directiveBytes, shares = 2000, 256 << 10, 1000
	var f filler
	now := time.Unix(1_800_000_000, 123456789)
	b := &Buffer{Name: f.text(64), Placement: Placement{Volume: &Volume{}}}
	b.ErrorFile, b.Want.RescueTo = f.text(4095), f.text(4095)
	b.Want.Nodes = f.names(nodeCount)
	for i := range directiveLines {
		b.Request.StageOut = append(b.Request.StageOut, Stage{Line: i, Type: Directory, Central: f.text(directiveBytes / directiveLines)})
	}
	for range shares {
		b.Shares = append(b.Shares, Share{Name: f.text(256), Access: GuestWrite})
	}
	servers := f.names(sliceCount)
	b.Usage.Counts = map[DriveID]Count{}
	for _, host := range servers {
		drive, io := DriveID(f.text(12)), IO{MaxSize, MaxSize, 1 << 60, 1 << 60}
		b.Volume.Slices = append(b.Volume.Slices, Slice{Host: host, Drive: drive, Size: PiB, Offset: PiB, Length: PiB, Memory: PiB, Meta: PiB})
		b.Usage.Drives = append(b.Usage.Drives, DriveUsage{drive, host, io})
		b.Usage.Counts[drive] = Count{now, io}
		b.NoteFailedWrite(host, Reading{WriteFailed: now})
	}

	huge := f.outcome()
	for _, action := range []Action{Create, Grow, StageIn, Attach, Detach, Await, StageOut, Rescue, Unswap, Erase, Notify} {
		hosts := servers
		if action.OnNodes() {
			hosts = b.Want.Nodes
		} else if action != Create && action != Grow && action != Erase {
			hosts = servers[:1]
		}
		b.begin(action, Held, hosts, now)
		var answers []Answer
		for i, host := range hosts {
			answer := Answer{host, huge}
			if i > 0 {
				answer.Transfer = nil // a step keeps only one
			}
			answers = append(answers, answer)
		}
		b.RecordAll(action, 1, answers, now)
	}
	b.Reason = failure(StageOut, b.Steps[Attach]) + b.lingeringReason()

	small := Outcome{Error: huge.Error, Transfer: huge.Transfer.brief(keptProblems + 1)}
	for _, out := range []bool{false, true} { // the first kind is settled by its failure, and the second stays open
		for range 2 * MaxOpenMoves {
			m := &Move{Key: f.text(64), Out: out, State: MoveRunning, Asked: now, Stage: Stage{Central: f.text(MaxOpenMoveBytes / MaxOpenMoves)}}
			if b.AddMove(m) == nil {
				b.RecordMove(m.ID, small, now)
			}
		}
	}
	if len(b.Moves) != MaxOpenMoves+keptMoves {
		t.Fatalf("it has %d moves", len(b.Moves))
	}
	b.drop("the hold ended", now)
	for i := range 2 * maxEntries {
		b.tell(now, f.text(100_000))
		b.Phase = []Phase{Held, StagingOut}[i%2]
		b.notePhase(now.Add(time.Duration(i)))
	}
	return b
}

func encodedSize(t *testing.T, record any) int {
	data, err := json.Marshal(record)
	if err != nil {
		t.Fatal(err)
	}
	return len(data)
}

func TestTheWorstRecordsHaveABoundedSize(t *testing.T) {
	const few, more = maxStepErrors, 50
	base := encodedSize(t, worstBuffer(t, few, few))
	var f filler
	huge := f.text(100_000)
	facts := HostFacts{Address: huge, Switch: huge, LNet: huge, Listen: huge, Rails: slices.Repeat([]Rail{{huge, huge, 0}}, 1000)}
	device := Device{ID: DriveID(huge), Path: huge, Serial: huge, Model: huge, Warning: huge, Obstacle: huge}
	fault := Outcome{Faults: map[DriveID]string{"d": huge}}.Clipped().Faults["d"]
	for what, c := range map[string]struct{ size, limit int }{
		"a buffer": {base, maxBufferBytes},
		"a node":   {(encodedSize(t, worstBuffer(t, few+more, few)) - base) / more, maxBytesPerNode},
		"a slice":  {(encodedSize(t, worstBuffer(t, few, few+more)) - base) / more, maxBytesPerSlice},
		"a host":   {encodedSize(t, Host{Boot: ClipFact(huge), HostFacts: facts.Clipped()}), maxHostBytes},
		"a drive":  {encodedSize(t, Drive{Device: device.Clipped(), Fault: fault}), maxDriveBytes},
	} {
		t.Logf("%s takes %d bytes", what, c.size)
		if c.size > c.limit {
			t.Errorf("%s takes %d bytes, and the limit is %d", what, c.size, c.limit)
		}
	}
}

// growingFields adds the plain strings, the lists and the maps in a type. A named string is one of a few words, or an identity.
func growingFields(typ reflect.Type, found map[string]bool) {
	for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice || typ.Kind() == reflect.Map {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct {
		return
	}
	for field := range typ.Fields() {
		if !field.IsExported() || field.Tag.Get("json") == "-" {
			continue
		}
		if kind := field.Type.Kind(); field.Type == reflect.TypeFor[string]() || kind == reflect.Slice || kind == reflect.Map {
			found[typ.Name()+"."+field.Name] = true
		}
		growingFields(field.Type, found)
	}
}

func TestEveryStoredTextAndListHasABound(t *testing.T) {
	text, err := os.ReadFile("testdata/bounds.txt")
	if err != nil {
		t.Fatal(err)
	}
	bounded := strings.Fields(string(text))
	found := map[string]bool{}
	for _, record := range []any{Buffer{}, Host{}, Drive{}, Event{}} {
		growingFields(reflect.TypeOf(record), found)
	}
	for field := range found {
		if !slices.Contains(bounded, field) {
			t.Errorf("%s is stored, and could grow; bound it where it enters, and list it in testdata/bounds.txt", field)
		}
	}
}

func TestClipKeepsTheStartAndTheCause(t *testing.T) {
	got := Clip("open "+strings.Repeat("é", 5000)+": permission denied", 101)
	whole := strings.HasPrefix(got, "open é") && strings.HasSuffix(got, "é: permission denied") && strings.ToValidUTF8(got, "") == got
	if len(got) > 101 || !whole || Clip(got, 101) != got {
		t.Errorf("got %q", got)
	}
}

func TestCopiesWithLongPathsAreRefusedButCanBeRepeated(t *testing.T) {
	var f filler
	b := running().Buffer
	atEnd := func(central string) error {
		return b.AddMove(&Move{Out: true, State: MoveDeferred, Stage: Stage{Central: central}})
	}
	var err error
	for range MaxOpenMoves {
		err = atEnd(f.text(4000))
	}
	if err == nil || !strings.Contains(err.Error(), "limit of 256KiB; wait for them") || len(b.Moves) != MaxOpenMoveBytes/4000 {
		t.Fatalf("with %d copies, got %v", len(b.Moves), err)
	}
	repeated := b.Moves[0].Stage.Central
	for range MaxOpenMoves {
		if err := atEnd(repeated); err != nil {
			t.Fatal(err)
		}
	}
	if owed := len(b.StagesOut()) - len(b.Request.StageOut); owed != MaxOpenMoveBytes/4000 || len(b.Moves) > 2*owed {
		t.Errorf("%d copies are owed, and %d are on record", owed, len(b.Moves))
	}
}
