package account

import (
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

// newHost makes a host whose files, and whose programs, are the given text.
func newHost(t *testing.T, files map[string]string) host {
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(dir+"/"+name, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return host{etc: dir, bin: dir}
}

func expect(t *testing.T, h host, want Account) {
	t.Helper()
	got, err := h.findName(want.Name)
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestFilesAloneNeedNoProgram(t *testing.T) {
	h := newHost(t, map[string]string{
		"passwd":        "# comment\n+::::::\nalice:x:bad:1:::\nalice:x:1000:100:A:/home/alice:/bin/sh\n",
		"group":         "users:x:100:alice\nlab:x:7:bob,alice\nother:x:8:alice2\n",
		"nsswitch.conf": "group: files # sss\n",
	})
	expect(t, h, Account{model.User{UID: 1000, GID: 100, Name: "alice"}, "/home/alice", []uint32{100, 7}})
	if _, err := h.findName("bob"); !errors.Is(err, ErrUnknown) {
		t.Errorf("bob: %v", err)
	}
}

func TestDirectoryServiceIsAsked(t *testing.T) {
	h := newHost(t, map[string]string{
		"nsswitch.conf": "group: files sss\n",
		"getent":        "#!/bin/sh\necho 'bob:*:70000:500::/u/bob:/bin/sh'",
		"id":            "#!/bin/sh\necho 500 600 700",
	})
	expect(t, h, Account{model.User{UID: 70000, GID: 500, Name: "bob"}, "/u/bob", []uint32{500, 600, 700}})
}

func TestBrokenServiceIsNotAnUnknownUser(t *testing.T) {
	h := newHost(t, map[string]string{"getent": "#!/bin/sh\nexit 1"})
	if _, err := h.findName("bob"); err == nil || errors.Is(err, ErrUnknown) {
		t.Errorf("got %v", err)
	}
}

func TestRealProgramsAgreeWithTheFiles(t *testing.T) {
	need.Program(t, "/usr/bin/getent", "libc-bin")
	root, err := Lookup(0)
	if err != nil {
		t.Fatal(err)
	}
	h := newHost(t, map[string]string{"nsswitch.conf": "group: sss\n"})
	h.bin = system.bin
	expect(t, h, root)
}

func TestUnknownUsers(t *testing.T) {
	if a, err := Lookup(3_999_999_999); !errors.Is(err, ErrUnknown) {
		t.Errorf("got %+v, %v", a, err)
	}
	// getent takes digits for a uid, and a dash for an option.
	for _, name := range []string{"", "0", "--help", "root:x", "no such user"} {
		if a, err := LookupName(name); !errors.Is(err, ErrUnknown) {
			t.Errorf("%q: got %+v, %v", name, a, err)
		}
	}
}

func TestGroupIsNeverTakenOnTrust(t *testing.T) {
	a := Account{User: model.User{UID: 5, GID: 10}, Groups: []uint32{10, 20}}
	for asked, want := range map[uint32]uint32{10: 10, 20: 20, 0: 10} {
		if got := withGroup(a, asked).GID; got != want {
			t.Errorf("asking for gid %d gave %d, want %d", asked, got, want)
		}
	}
}
