package stage

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"syscall"

	"dataaccelerator/internal/base/safetext"
	"dataaccelerator/internal/model"
)

const (
	noticePrefix = "dacd: "
	// noticeWindow is how far back to look for the same notice, which a repeated task would append twice.
	noticeWindow = 256 << 10
)

// appendNotice adds the notice to the job's error file. A job that never started has none yet.
func (t *task) appendNotice(n *model.Notice) error {
	if _, err := newBounds(t.Job).central(n.File, false); err != nil {
		return fmt.Errorf("%s: %w", n.File, cause(err))
	}
	if info, err := os.Stat(n.File); err == nil && !info.Mode().IsRegular() {
		return nil // the job's messages go nowhere, or to a reader that has gone
	}
	// O_NONBLOCK, in case a pipe has taken the file's place.
	f, err := os.OpenFile(n.File, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	tail := make([]byte, min(info.Size(), noticeWindow))
	if _, err := f.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return err
	}
	text := []byte(noticePrefix + safetext.EscapeLines(n.Text, "\n"+noticePrefix) + "\n")
	if bytes.Contains(tail, text) {
		return nil
	}
	if len(tail) > 0 && tail[len(tail)-1] != '\n' {
		text = append([]byte{'\n'}, text...)
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Sync())
}
