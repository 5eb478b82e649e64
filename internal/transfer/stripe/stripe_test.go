package stripe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// These types are Lustre's structures, field by field. They check the offsets that the package computes.
type (
	userMD struct {
		Magic, Pattern  uint32
		ID, Sequence    uint64
		Size            uint32
		Count, FirstOST uint16
	}
	object struct {
		ID, Sequence      uint64
		Generation, Index uint32
	}
	compMD struct {
		Magic, Size, Generation uint32
		Flags, Entries, Mirrors uint16
		_                       [14]byte
	}
	compEntry struct {
		ID, Flags                uint32
		Start, End               uint64
		Offset, Size, Generation uint32
		_                        [12]byte
	}
	part struct {
		compEntry
		blob []byte
	}
)

const (
	raid0, onMDT, released              = 0x1, 0x100, 0x80000000
	stale, preferred, instantiated      = 0x1, 0x6, 0x10
	mebibyte, endOfFile                 = 1 << 20, math.MaxUint64
	v1, v3, specific, compound, foreign = 0x0BD10BD0, 0x0BD30BD0, 0x0BD50BD0, 0x0BD60BD0, 0x0BD70BD0
)

func pack(values ...any) (b []byte) {
	for _, v := range values {
		var err error
		b, err = binary.Append(b, binary.NativeEndian, v)
		if err != nil {
			panic(err)
		}
	}
	return b
}

func pool(name string) (padded [16]byte) {
	copy(padded[:], name)
	return padded
}

func asked(pattern, size uint32, count uint16, in string) []byte {
	if in == "" {
		return pack(userMD{v1, pattern, 0, 0, size, count, 0xffff})
	}
	return pack(userMD{v3, pattern, 0, 0, size, count, 0xffff}, pool(in))
}

// placed is a file's layout as Lustre 2.15 returns it: with its objects, and a generation where the first OST is asked for.
func placed(pattern uint32, count uint16) []byte {
	objects := make([]object, count)
	for i := range objects {
		objects[i] = object{77, 0, 0, uint32(i)}
	}
	return pack(userMD{v1, pattern, 5, 0x200000401, mebibyte, count, 3}, objects)
}

func composite(header compMD, parts ...part) []byte {
	var entries, blobs []byte
	header.Magic, header.Entries, header.Size = compound, uint16(len(parts)), uint32(32+48*len(parts))
	for _, p := range parts {
		p.Offset, p.Size = header.Size, uint32(len(p.blob))
		header.Size += p.Size
		entries, blobs = append(entries, pack(p.compEntry)...), append(blobs, p.blob...)
	}
	return pack(header, entries, blobs)
}

var progressive = composite(compMD{Generation: 9},
	part{compEntry{ID: 1, Flags: instantiated, End: mebibyte}, pack(userMD{v1, onMDT, 0, 0, mebibyte, 0, 0})},
	part{compEntry{ID: 2, Flags: instantiated, Start: mebibyte, End: 64 * mebibyte, Generation: 4}, placed(raid0, 2)},
	part{compEntry{ID: 3, Start: 64 * mebibyte, End: endOfFile}, asked(raid0, 4*mebibyte, 0xffff, "disk")})

// The layouts are kept in a user attribute of an ordinary file system, so all but Lustre's own part is real.
func TestChosenLayout(t *testing.T) {
	short := composite(compMD{}, part{compEntry{End: 64 * mebibyte}, asked(raid0, mebibyte, 2, "")})
	for name, c := range map[string]struct {
		replaced, directory, want []byte
		size                      int64
		warning                   string
	}{
		"small and new":       {size: LargeBytes - 1},
		"large and new":       {size: LargeBytes, want: asked(0, 0, 4, "")},
		"larger":              {size: 20 * LargeBytes, want: asked(0, 0, 20, "")},
		"huge":                {size: 1 << 50, want: asked(0, 0, 160, "")},
		"one stripe, by wish": {size: LargeBytes, directory: asked(raid0, 0, 1, "")},
		"progressive default": {size: LargeBytes, directory: progressive},
		"chosen OSTs":         {size: LargeBytes, directory: pack(userMD{Magic: specific}, pool(""))},
		"foreign default":     {size: LargeBytes, directory: pack(userMD{Magic: foreign})},
		"default of a pool":   {size: LargeBytes, directory: asked(raid0, 4*mebibyte, 0, "flash"), want: asked(raid0, 4*mebibyte, 4, "flash")},
		"built-in default": {size: LargeBytes, directory: pack(userMD{v1, raid0, 0, math.MaxUint64, mebibyte, 1, 0xffff}),
			want: asked(raid0, mebibyte, 4, "")},

		"plain":           {replaced: placed(raid0, 3), directory: progressive, want: asked(raid0, mebibyte, 3, "")},
		"narrow":          {replaced: placed(raid0, 1), size: LargeBytes, want: asked(raid0, mebibyte, 1, "")},
		"very wide":       {replaced: placed(raid0, 100), want: asked(raid0, mebibyte, 100, "")},
		"released by HSM": {replaced: placed(raid0|released, 2), want: asked(raid0, mebibyte, 2, "")},
		"in a pool":       {replaced: pack(userMD{v3, raid0, 1, 2, mebibyte, 1, 0}, pool("flash"), object{ID: 8}), want: asked(raid0, mebibyte, 1, "flash")},
		"progressive": {replaced: progressive, size: LargeBytes, want: composite(compMD{},
			part{compEntry{End: mebibyte}, asked(onMDT, mebibyte, 0, "")},
			part{compEntry{Start: mebibyte, End: 64 * mebibyte}, asked(raid0, mebibyte, 2, "")},
			part{compEntry{Start: 64 * mebibyte, End: endOfFile}, asked(raid0, 4*mebibyte, 0xffff, "disk")})},
		"mirrored": {
			replaced: composite(compMD{Flags: 2, Mirrors: 1},
				part{compEntry{ID: 0x10001, Flags: instantiated | preferred, End: endOfFile}, placed(raid0, 1)},
				part{compEntry{ID: 0x20002, Flags: instantiated | stale, End: endOfFile}, placed(raid0, 2)}),
			want: composite(compMD{Mirrors: 1},
				part{compEntry{Flags: preferred, End: endOfFile}, asked(raid0, mebibyte, 1, "")},
				part{compEntry{End: endOfFile}, asked(raid0, mebibyte, 2, "")})},
		"just long enough": {replaced: short, size: 64 * mebibyte, want: short},
		"too short":        {replaced: short, size: LargeBytes, want: asked(0, 0, 4, ""), warning: "ends before"},
		"foreign":          {replaced: pack(userMD{Magic: foreign}), warning: "unknown kind"},
	} {
		t.Run(name, func(t *testing.T) {
			fs, dir := FileSystem{"user.lov"}, t.TempDir()
			f := File{Directory: dir, Replaces: filepath.Join(dir, "old"), Size: c.size}
			if c.replaced != nil {
				must(t, os.WriteFile(f.Replaces, nil, 0o600), unix.Setxattr(f.Replaces, fs.attribute, c.replaced, 0))
			}
			if c.directory != nil {
				must(t, unix.Setxattr(dir, fs.attribute, c.directory, 0))
			}
			path, warning := write(t, fs, f)
			if (warning == nil) != (c.warning == "") || warning != nil && !strings.Contains(warning.Error(), c.warning) {
				t.Errorf("the warning is %v, want %q", warning, c.warning)
			}
			got := make([]byte, attributeBytes)
			size, _ := unix.Getxattr(path, fs.attribute, got)
			got = got[:max(size, 0)]
			if !bytes.Equal(got, c.want) {
				t.Errorf("the layout is\n%x, want\n%x", got, c.want)
			}
		})
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// write creates a file, and checks that it takes bytes.
func write(t *testing.T, fs FileSystem, f File) (path string, warning error) {
	t.Helper()
	path = filepath.Join(f.Directory, "new")
	fd, warning, err := fs.Create(unix.AT_FDCWD, path, unix.O_WRONLY, 0o600, f)
	must(t, err)
	_, err = unix.Write(fd, []byte("bytes"))
	must(t, err, unix.Close(fd))
	if got, err := os.ReadFile(path); string(got) != "bytes" {
		t.Fatalf("the file holds %q: %v", got, err)
	}
	if _, _, err := fs.Create(unix.AT_FDCWD, path, unix.O_WRONLY, 0o600, f); !errors.Is(err, unix.EEXIST) {
		t.Errorf("creating it again gave %v", err)
	}
	return path, warning
}

func TestRefusedLayoutCostsNoBytes(t *testing.T) {
	// This attribute can be read on any file, and the kernel refuses a layout as its value.
	fs := FileSystem{"system.posix_acl_access"}
	if _, warning := write(t, fs, File{Directory: t.TempDir(), Size: LargeBytes}); warning == nil || !strings.Contains(warning.Error(), "refused") {
		t.Errorf("the warning is %v", warning)
	}
}

func TestOtherFileSystemsAreLeftAlone(t *testing.T) {
	if On(&unix.Statfs_t{Type: 0x0BD00BD0}).attribute != "lustre.lov" {
		t.Error("Lustre is not recognised")
	}
	// Any look at this path would fail, and give a warning.
	f := File{Directory: t.TempDir(), Replaces: strings.Repeat("x", 5000), Size: LargeBytes}
	if _, warning := write(t, On(&unix.Statfs_t{Type: unix.EXT4_SUPER_MAGIC}), f); warning != nil {
		t.Error(warning)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(placed(raid0, 2))
	for end := 0; end <= len(progressive); end += 8 {
		f.Add(progressive[:end])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		l, err := decode(b)
		if err != nil {
			return
		}
		request := l.encode()
		if again, err := decode(request); err != nil || !bytes.Equal(again.encode(), request) {
			t.Errorf("%x does not survive being read back: %v", request, err)
		}
	})
}
