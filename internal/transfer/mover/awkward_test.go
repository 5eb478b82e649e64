package mover

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/base/need"
)

func TestRefusedMetadataCostsNoBytes(t *testing.T) {
	t.Parallel()
	need.Root(t)
	source, destination := ends(t)
	store := t.TempDir()
	must(t, errors.Join(os.Mkdir(destination, 0o755), os.Chown(destination, nobody, nobody)))
	put(t, source+"/new/file", "new")
	put(t, source+"/older", "new")
	put(t, store+"/older", "older")
	must(t, errors.Join(os.Chmod(source+"/new", 0o555), unix.Setxattr(source+"/older", "user.origin", []byte("x"), 0)))
	run(t, need.Program(t, "setfacl", "acl"), "-m", "u:1:r", source+"/new/file")
	run(t, need.Program(t, "bindfs", "bindfs"), "--force-user=daemon", "--force-group=daemon", "--perms=a+rwX", "--xattr-none", store, destination)
	t.Cleanup(func() { must(t, syscall.Unmount(destination, syscall.MNT_DETACH)) })
	transfer, err := copyAsUser(t, source, destination)
	must(t, err)
	wantContent(t, store+"/new/file", "new")
	wantContent(t, store+"/older", "new")
	wantNoTemporaries(t, store)
	for _, want := range []string{"refused its time", "refused its mode", "refused its ACL", `refused its attribute "user.origin"`} {
		if !strings.Contains(fmt.Sprint(transfer.Warnings), want) {
			t.Errorf("%v lacks %q", transfer.Warnings, want)
		}
	}
}

func TestNamesThatTheDestinationTakesForOne(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	for _, name := range []string{"Result", "result", "new/É", "new/é", "D/a", "d/b", "other"} {
		put(t, source+"/"+name, name)
	}
	mustCopy(t, source, destination, Options{})
	wantSameTree(t, source, destination)

	central := serve(t, nil)
	central.folds.Store(true)
	for range 2 {
		transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: central.mount}}, Options{})
		wantError(t, err, "for one name")
		if transfer.FailureCount != 3 {
			t.Errorf("transfer is %+v", transfer)
		}
		wantContent(t, central.store+"/other", "other")
		wantNoTemporaries(t, central.store)
	}
	if !Confuses(central.mount+"/missing", "a", "A") || Confuses(destination, "a", "A") || Fold("e\u0301.") != Fold("É") {
		t.Error("two names are judged wrongly")
	}
}

func TestWhatVanishesIsAWarning(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	const count = 400 // more than are in flight at once
	for i := range count {
		put(t, fmt.Sprint(source, "/cache/", i, ".pyc"), "x")
	}
	var once sync.Once
	central := serve(t, func(operation string) syscall.Errno {
		if operation == "write" {
			once.Do(func() { _ = os.RemoveAll(source + "/cache") }) // if it stays, no warning comes
		}
		return 0
	})
	transfer := mustCopy(t, source, central.mount, Options{})
	if transfer.WarningCount == 0 || !strings.Contains(transfer.Warnings[0].Reason, "vanished") {
		t.Errorf("transfer is %+v", transfer)
	}
	wantNoTemporaries(t, central.store)
}

func TestAWholeSourceThatVanishesIsAFailure(t *testing.T) {
	t.Parallel()
	source, _ := ends(t)
	put(t, source+"/file", "x")
	central := serve(t, func(string) syscall.Errno {
		_ = os.RemoveAll(source) // if it stays, the copy succeeds
		return 0
	})
	_, err := Copy(t.Context(), []Item{{Source: source, Destination: central.mount}}, Options{})
	wantError(t, err, "it vanished while it was copied")
}

func TestTemporaryNamesArePassedOver(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	other := &journal{token: "AAAAAAAAAAAA"}
	for _, name := range []string{"file", other.temporaryName("a"), other.temporaryName("b") + "/inside", temporaryPrefix + "notes"} {
		put(t, source+"/"+name, "x")
	}
	if transfer := mustCopy(t, source, destination, Options{}); transfer.Files != 1 || transfer.SkippedCount != 1 {
		t.Errorf("transfer is %+v", transfer)
	}
	wantNoTemporaries(t, destination)
}

func TestAPlainCopyKeepsLinksButNotInPlaceOfTheirFiles(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	put(t, destination+"/mesh", "mesh")
	put(t, destination+"/other", "other")
	must(t, errors.Join(os.Symlink("../destination/mesh", source+"/mesh"), os.Symlink(source+"/mesh", source+"/other")))
	mustCopy(t, source, destination, Options{})
	wantContent(t, destination+"/mesh", "mesh")
	if target, _ := os.Readlink(destination + "/other"); target != source+"/mesh" {
		t.Errorf("the link leads to %q", target)
	}
}

func TestATemporaryFileIsOpenToNobodyNew(t *testing.T) {
	t.Parallel()
	need.Root(t)
	source, _ := ends(t)
	put(t, source+"/private", "x")
	put(t, source+"/grouped", "x")
	must(t, errors.Join(os.Chown(source+"/grouped", 0, nobody), os.Chmod(source+"/grouped", 0o640)))
	var central *server
	central = serve(t, func(string) syscall.Errno {
		entries, _ := os.ReadDir(central.store)
		for _, e := range entries {
			if s, err := lstat(central.store + "/" + e.Name()); err == nil && (s.mode&0o07 != 0 || s.mode&0o70 != 0 && s.gid != nobody) {
				t.Errorf("%s has mode %o in group %d", e.Name(), s.permissions(), s.gid)
			}
		}
		return 0
	})
	must(t, os.WriteFile(central.store+"/private", nil, 0o600))
	mustCopy(t, source, central.mount, Options{})
	wantContent(t, central.store+"/private", "x")
}
