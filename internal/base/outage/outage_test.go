package outage

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"
)

func TestTheClassComesFromTheCauseAndNotTheText(t *testing.T) {
	onPath := func(path string, errno syscall.Errno) error {
		return fmt.Errorf("stage out: %w", &fs.PathError{Op: "open", Path: path, Err: errno})
	}
	for err, want := range map[error]bool{
		onPath("/c/r", syscall.EROFS):  true,
		onPath("/c/r", syscall.ENOSPC): true,
		errors.Join(onPath("/c/a", syscall.EACCES), onPath("/c/b", syscall.ESTALE)): true,
		fmt.Errorf("line 3: %w", Wrap(errors.New("not mounted"))):                   true,
		onPath("/c/r", syscall.EDQUOT):                                              false,
		onPath("/c/r", syscall.EACCES):                                              false,
		errors.New("there is no file named input/output error"):                     false,
		Wrap(nil): false,
	} {
		if got := Is(err); got != want {
			t.Errorf("Is(%v) = %t", err, got)
		}
	}
}
