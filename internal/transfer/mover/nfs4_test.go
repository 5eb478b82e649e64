package mover

import (
	"bytes"
	"context"
	"os"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func (n *serverNode) Getxattr(ctx context.Context, name string, value []byte) (uint32, syscall.Errno) {
	acl, ok := n.server.nfs4.Load(n.StableAttr().Ino)
	if !ok || name != nfs4Attribute {
		return n.LoopbackNode.Getxattr(ctx, name, value)
	}
	return answer(value, acl.([]byte))
}

func (n *serverNode) Listxattr(ctx context.Context, names []byte) (uint32, syscall.Errno) {
	if _, ok := n.server.nfs4.Load(n.StableAttr().Ino); !ok {
		return n.LoopbackNode.Listxattr(ctx, names)
	}
	return answer(names, []byte(nfs4Attribute+"\x00"))
}

func answer(room, value []byte) (uint32, syscall.Errno) {
	if copy(room, value) < len(value) {
		return uint32(len(value)), syscall.ERANGE
	}
	return uint32(len(value)), 0
}

func (n *serverNode) Setxattr(ctx context.Context, name string, value []byte, flags uint32) syscall.Errno {
	if name != nfs4Attribute {
		return n.LoopbackNode.Setxattr(ctx, name, value, flags)
	}
	errno := n.server.before("acl")
	if errno == 0 {
		n.server.nfs4.Store(n.StableAttr().Ino, slices.Clone(value))
	}
	return errno
}

var (
	forOwner = ace{aceAllow, 0, aceRead | aceWrite, whoOwner}
	// shutOut is a file of mode 644 that one user may not read.
	shutOut  = nfs4ACL{forOwner, {aceDeny, 0, aceRead, "eve@site"}, {aceAllow, 0, aceRead, "bob@site"}, {aceAllow, 0, aceRead, whoEveryone}}
	passedOn = nfs4ACL{forOwner, {aceAllow, 0, aceRead, "eve@site"}}
)

func TestAReplacedFileKeepsItsNFS4ACL(t *testing.T) {
	t.Parallel()
	central := serve(t, nil)
	j := newJob(t, "7", t.TempDir(), central.mount)
	for name, acl := range map[string]nfs4ACL{"kept": shutOut, "secret": shutOut, "both": shutOut, "plain": {forOwner}} {
		put(t, j.central+"/"+name, "old")
		must(t, unix.Setxattr(j.central+"/"+name, nfs4Attribute, acl.encode(), 0))
	}
	must(t, unix.Setxattr(j.central, nfs4Attribute, passedOn.encode(), 0))
	j.in(Options{})
	if s, err := stat(j.striped + "/kept"); err != nil || s.mode&0o044 != 0 {
		t.Errorf("a copy without the ACL has mode %o: %v", s.mode, err)
	}
	for _, name := range []string{"kept", "secret", "both", "plain"} {
		must(t, os.WriteFile(j.striped+"/"+name, []byte("job"), 0))
	}
	must(t, os.Chmod(j.striped+"/secret", 0o400))
	must(t, os.WriteFile(j.central+"/both", []byte("edit"), 0))
	j.out()
	closed := nfs4ACL{forOwner, shutOut[1], {aceAllow, 0, 0, "bob@site"}, {aceAllow, 0, 0, whoEveryone}}
	for name, want := range map[string]nfs4ACL{"kept": shutOut, "secret": closed, "both.conflict-7": closed, "plain": {forOwner}} {
		wantContent(t, j.central+"/"+name, "job")
		if got, err := nfs4At(j.central+"/"+name, &fileSystem{}); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s has the ACL %v, want %v: %v", name, got, want, err)
		}
	}
}

func TestARefusedNFS4ACLLeavesOnlyTheOwner(t *testing.T) {
	t.Parallel()
	central := serve(t, func(operation string) syscall.Errno {
		return map[string]syscall.Errno{"acl": syscall.EPERM}[operation]
	})
	source := t.TempDir()
	put(t, source+"/f", "new")
	put(t, central.mount+"/f", "old")
	old, err := stat(central.mount + "/f")
	must(t, err)
	central.nfs4.Store(old.number, shutOut.encode())
	moved := mustCopy(t, source, central.mount, Options{})
	wantContent(t, central.mount+"/f", "new")
	if s, err := stat(central.mount + "/f"); err != nil || s.permissions() != 0o600 || moved.WarningCount != 1 {
		t.Errorf("mode %o, warnings %v: %v", s.mode, moved.Warnings, err)
	}
}

func FuzzNFS4ACL(f *testing.F) {
	const owner = "\x00\x00\x00\x01" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x07" + "\x00\x00\x00\x06OWNER@\x00\x00"
	if got := (nfs4ACL{forOwner}).encode(); !bytes.Equal(got, []byte(owner)) {
		f.Fatalf("encoded as %q", got)
	}
	f.Add(shutOut.encode())
	f.Add([]byte(owner[:len(owner)-1]))
	f.Fuzz(func(t *testing.T, value []byte) {
		if acl, err := parseNFS4(value); err == nil {
			if again, err := parseNFS4(acl.encode()); err != nil || !slices.Equal(acl, again) {
				t.Errorf("%v came back as %v: %v", acl, again, err)
			}
		}
	})
}
