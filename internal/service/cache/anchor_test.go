package cache

import (
	"testing"
	"testing/synctest"

	"golang.org/x/sys/unix"
)

// A node works in d. Its call arrives while another node's exchange of d and e has begun, but has not reached central storage.
func TestACallBehindARenameFollowsItsDirectory(t *testing.T) {
	for name, c := range map[string]struct {
		Request
		want string
	}{
		"readlink": {Request{Op: Readlink, Path: "d/link"}, "test -L e/link"},
		"create":   {Request{Op: Open, Path: "d/new", New: 1, Flags: createsNew, Mode: 0o644}, "test -f e/new; test ! -e d/new"},
		"mkdir":    {Request{Op: Mkdir, Path: "d/new", Mode: 0o755}, "test -d e/new; test ! -e d/new"},
		"chmod":    {Request{Op: Chmod, Path: "d/f", Mode: 0o700}, "test -x e/f; test ! -x d/f"},
		"unlink":   {Request{Op: Unlink, Path: "d/f"}, "test ! -e e/f; grep theirs d/f"},
		"rename":   {Request{Op: Rename, Path: "top", To: "d/f"}, "grep top e/f; grep theirs d/f"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newRestartable(t)
				s.shell("mkdir d e; echo ours >d/f; echo theirs >e/f; echo top >top; ln -s f d/link")
				anchor := Anchor{"d", s.must(Request{Op: Stat, Path: "d"}).Stat.Ino}
				if c.Op == Rename {
					c.ToIn = anchor
				} else {
					c.In = anchor
				}
				unlock := s.lock(func(p *lockPlan) { p.path("d", shared) })
				replies := make(chan Reply)
				for _, r := range []Request{{Op: Rename, Path: "d", To: "e", Flags: unix.RENAME_EXCHANGE}, c.Request} {
					go func() { replies <- s.ask(r) }()
					synctest.Wait()
				}
				unlock()
				for range 2 {
					if errno := (<-replies).Errno; errno != 0 {
						t.Error(errno)
					}
				}
				s.wantSaved(c.want)
			})
		})
	}
}
