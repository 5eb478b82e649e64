package drive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

const testSize = 32 * model.MiB

var marker = bytes.Repeat([]byte("an earlier tenant's data\n"), 1000)

// A bay holds loop devices, and a manager that sees only those.
type bay struct {
	*Manager
	t   *testing.T
	dir string
}

func newBay(t *testing.T) bay {
	need.Root(t)
	need.Program(t, "losetup", "mount")
	need.Program(t, "wipefs", "util-linux")
	t.Parallel()
	dir := t.TempDir()
	return bay{NewManager(Settings{Patterns: []string{dir + "/*.dev"}, Cluster: "ours", Dir: dir + "/nodes"}), t, dir}
}

func (b bay) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b bay) refuses(err error, because string) {
	b.t.Helper()
	if err == nil || !strings.Contains(err.Error(), because) {
		b.t.Fatalf("want an error with %q, got %v", because, err)
	}
}

func (b bay) run(args ...string) string {
	b.t.Helper()
	output, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// insert attaches a file, which it makes if need be, under a name. Pull detaches it.
func (b bay) insert(file, name string) (path string, pull func()) {
	file, path = filepath.Join(b.dir, file), filepath.Join(b.dir, name+".dev")
	b.run("truncate", "--size", fmt.Sprint(int64(testSize)), file)
	device := b.run("losetup", "--find", "--show", file)
	b.must(os.Symlink(device, path))
	pull = func() {
		if os.Remove(path) == nil {
			b.run("losetup", "--detach", device)
		}
	}
	b.t.Cleanup(pull)
	return path, pull
}

func (b bay) adopted() (pull func()) {
	path, pull := b.insert("image", "a")
	b.must(b.Adopt(b.t.Context(), path, "d1", false))
	return pull
}

func (b bay) write(path string, at model.Size, data []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	b.must(err)
	_, err = f.WriteAt(data, int64(at))
	b.must(errors.Join(err, f.Sync(), f.Close()))
}

func (b bay) marks(path string) int {
	data, err := os.ReadFile(path)
	b.must(err)
	return bytes.Count(data, marker)
}

func (b bay) device(s model.Slice) string {
	b.t.Helper()
	path, err := b.Device(b.t.Context(), s)
	b.must(err)
	return path
}

func slice(number int) model.Slice {
	return model.Slice{Drive: "d1", Number: number, Offset: model.Size(8*number-7) * model.MiB, Length: 8 * model.MiB}
}

func TestAdoptingNeedsForceForAnyContents(t *testing.T) {
	b := newBay(t)
	path, _ := b.insert("image", "a")
	b.run(need.Program(t, "mkfs.ext4", "e2fsprogs"), "-q", path)
	b.write(path, 20*model.MiB, marker)
	b.refuses(b.Adopt(t.Context(), path, "d1", false), "signature (ext4)")
	if b.marks(path) != 1 {
		t.Fatal("a refusal changed the device")
	}
	b.must(b.Adopt(t.Context(), path, "d1", true))
	if b.marks(path) != 0 {
		t.Error("tenants could read the old contents")
	}

	b.must(b.Adopt(t.Context(), path, "d1", false))
	b.refuses(b.Adopt(t.Context(), path, "d2", false), "may hold buffers")
	other := NewManager(Settings{Patterns: b.settings.Patterns, Cluster: "theirs"})
	b.refuses(other.Adopt(t.Context(), path, "d2", false), "another cluster's label")
	b.refuses(other.Erase(t.Context(), slice(1)), "no device has its label")

	b.must(b.Forget(t.Context(), "d1"))
	b.must(other.Adopt(t.Context(), path, "d2", false))
}

func TestEvenForceLeavesSomeDevicesAlone(t *testing.T) {
	b := newBay(t)
	path, _ := b.insert("image", "a")
	holder, err := os.OpenFile(path, os.O_RDONLY|os.O_EXCL, 0)
	b.must(err)
	b.refuses(b.Adopt(t.Context(), path, "d1", true), "in use")
	b.must(holder.Close())

	unlisted := NewManager(Settings{Patterns: []string{b.dir + "/none"}, Cluster: "ours"})
	b.refuses(unlisted.Adopt(t.Context(), path, "d1", true), "[storage] drives")

	b.write(path, 0, binary.LittleEndian.AppendUint32([]byte(labelMagic), labelVersion+1))
	b.refuses(b.Adopt(t.Context(), path, "d1", true), "newer dacd")
}

func TestASliceComesBackUnderAnotherName(t *testing.T) {
	b := newBay(t)
	pull := b.adopted()
	b.write(b.device(slice(2)), 0, marker)
	pull()
	b.insert("blank", "a")
	path, _ := b.insert("image", "b")
	b.devDir = t.TempDir() // as if /dev were slow
	if b.marks(b.device(slice(2))) != 1 {
		t.Error("the slice's data is gone")
	}
	devices, err := b.List(t.Context())
	b.must(err)
	if len(devices) != 2 || devices[0].ID != "" || devices[1].ID != "d1" || devices[1].Path != path || devices[1].Size != testSize {
		t.Errorf("listed %+v", devices)
	}
}

func TestASliceWorksBeforeAndAfterItsNodeAppears(t *testing.T) {
	b := newBay(t)
	b.adopted()
	b.devDir = t.TempDir()
	b.write(b.device(slice(1)), 0, marker)
	b.devDir = "/dev"
	if path := b.device(slice(1)); b.marks(path) != 1 {
		t.Errorf("%s lacks the slice's data", path)
	}
}

func TestHealthLog(t *testing.T) {
	log := make([]byte, 512)
	log[0], log[5], log[161] = 0b1011, 97, 1 // spare blocks, heat and read-only
	var d model.Device
	noteHealth(&d, log)
	if d.Wear != 97 || d.MediaErrors != 256 || d.Warning != "it is short of spare blocks, and it has become read-only" {
		t.Errorf("%+v", d)
	}
}

func TestACopiedLabelIsRefused(t *testing.T) {
	b := newBay(t)
	b.adopted()
	b.run("cp", b.dir+"/image", b.dir+"/copy")
	b.insert("copy", "b")
	b.refuses(b.Erase(t.Context(), slice(1)), "same label")
}

func TestSlicesStayInTheirBounds(t *testing.T) {
	b := newBay(t)
	b.adopted()
	b.device(slice(1))
	for because, s := range map[string]model.Slice{
		"overlaps":      {Drive: "d1", Number: 2, Offset: 4 * model.MiB, Length: 8 * model.MiB},
		"is left alone": {Drive: "d1", Number: 1, Offset: 16 * model.MiB, Length: 8 * model.MiB},
		"usable part":   {Drive: "d1", Number: 2, Offset: 0, Length: model.MiB},
		"numbered":      {Drive: "d1", Number: 9999, Offset: 16 * model.MiB, Length: model.MiB},
	} {
		b.refuses(b.Erase(t.Context(), s), because)
	}
}

func TestErasingSparesTheNeighbours(t *testing.T) {
	for _, zero := range []bool{false, true} {
		t.Run(fmt.Sprint("zero=", zero), func(t *testing.T) {
			b := newBay(t)
			b.settings.Zero = zero
			b.adopted()
			for number := 1; number <= 3; number++ {
				b.write(b.device(slice(number)), 0, marker)
				b.write(b.device(slice(number)), 8*model.MiB-model.Size(len(marker)), marker)
			}
			holder, err := os.OpenFile(b.device(slice(2)), os.O_RDONLY|os.O_EXCL, 0)
			b.must(err)
			b.refuses(b.Erase(t.Context(), slice(2)), "in use")
			b.must(holder.Close())

			b.must(b.Erase(t.Context(), slice(2)))
			b.must(b.Erase(t.Context(), slice(2)))
			for number, want := range map[int]int{1: 2, 2: 0, 3: 2} {
				if got := b.marks(b.device(slice(number))); got != want {
					t.Errorf("slice %d has %d marks, want %d", number, got, want)
				}
			}
		})
	}
}

func TestADriveThatIgnoresDiscardsIsZeroed(t *testing.T) {
	b := newBay(t)
	b.adopted()
	path := b.device(slice(1))
	number, _ := deviceNumber(path)
	for name, spoil := range map[string]func(*eraser){
		"it ignores both commands": func(e *eraser) {
			e.deallocate = func(int64, int64) error { return nil }
			e.discard = e.deallocate
		},
		"it can only discard": func(e *eraser) { e.deallocate = func(int64, int64) error { return errors.ErrUnsupported } },
		"it skips a block of a discard": func(e *eraser) {
			const skipped = int64(3 * model.MiB)
			discard := e.discard
			e.deallocate, e.discard = nil, func(_, length int64) error {
				return errors.Join(discard(0, skipped), discard(skipped+blockSize, length-skipped-blockSize))
			}
		},
	} {
		b.write(path, 3*model.MiB, marker)
		f, err := openExclusively(t.Context(), path, number)
		b.must(err)
		e := new(Manager).eraser(f, func() error { return nil })
		spoil(&e)
		b.must(errors.Join(e.erase(t.Context(), int64(slice(1).Length)), f.Close()))
		data, err := os.ReadFile(path)
		b.must(err)
		if len(bytes.Trim(data, "\x00")) > 0 {
			t.Errorf("%s: the slice does not read as zeros", name)
		}
	}
}

func TestTheFirstLabelFormatOpens(t *testing.T) {
	sector, err := os.ReadFile("testdata/label-v1")
	if err != nil {
		t.Fatal(err)
	}
	want := label{"0123456789abcdef", "k3v7q2m5x4ab", model.MiB, 1490*model.GiB - 2*model.MiB}
	if got, err := decodeLabel(sector); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for i := versionAt + 4; i < labelSize; i++ {
		damaged := bytes.Clone(sector)
		damaged[i] ^= 1
		if _, err := decodeLabel(damaged); !errors.Is(err, errDamagedLabel) {
			t.Fatalf("damage to byte %d gave %v", i, err)
		}
	}
}

func TestASliceStretchesIntoFreeRoomOnly(t *testing.T) {
	b := newBay(t)
	b.adopted()
	long, longer, moved := slice(1), slice(1), slice(1)
	long.Length, longer.Length = 16*model.MiB, 17*model.MiB
	moved.Offset, moved.Length = 2*model.MiB, 12*model.MiB
	b.write(b.device(slice(1)), 0, marker)
	b.write(b.device(slice(3)), 0, marker)
	b.refuses(b.Stretch(t.Context(), moved), "left alone")
	b.refuses(b.Stretch(t.Context(), longer), "busy")
	for range 2 {
		b.must(b.Stretch(t.Context(), long))
	}
	b.write(b.device(long), 15*model.MiB, marker)
	if got := b.marks(b.device(long)); got != 2 {
		t.Errorf("the stretched slice has %d marks, want 2", got)
	}
	b.must(b.Erase(t.Context(), long))
	if own, neighbours := b.marks(b.device(long)), b.marks(b.device(slice(3))); own != 0 || neighbours != 1 {
		t.Errorf("after its erase the slice has %d marks, and its neighbour %d", own, neighbours)
	}
}
