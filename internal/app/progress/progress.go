// Package progress shows people how a copy is going.
package progress

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"dataaccelerator/internal/model"
)

const (
	// lineInterval keeps a log readable, and a short copy out of it.
	lineInterval = 3 * time.Second
	barSteps     = 1000
)

// A Bar shows one copy: as a bar on a terminal, and otherwise as a plain line
// every few seconds. It is safe for concurrent use.
type Bar struct {
	out   io.Writer
	label string
	text  atomic.Value // the string beside the bar

	mu       sync.Mutex
	terminal *mpb.Progress // nil until the first update on a terminal
	bar      *mpb.Bar
	lastLine time.Time
	closed   bool
}

// New returns a Bar that writes to w. It shows nothing until the first Update.
func New(w io.Writer, label string) *Bar {
	return &Bar{out: w, label: label, lastLine: time.Now()}
}

// Update shows t. After Close it does nothing.
func (b *Bar) Update(t model.Transfer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
	case isTerminal(b.out):
		b.draw(t)
	case time.Since(b.lastLine) >= lineInterval:
		b.lastLine = time.Now()
		fmt.Fprintf(b.out, "%s: %s\n", b.label, Status(t))
	}
}

func (b *Bar) draw(t model.Transfer) {
	b.text.Store(Status(t))
	if b.terminal == nil {
		b.terminal = mpb.New(mpb.WithOutput(b.out), mpb.WithWidth(30))
		// With no total at first, the bar stays until Close even when it is full.
		b.bar = b.terminal.AddBar(0,
			mpb.PrependDecorators(decor.Name(b.label)),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return b.text.Load().(string) })))
		b.bar.SetTotal(barSteps, false)
	}
	b.bar.SetCurrent(int64(t.Fraction() * barSteps))
}

// Close takes the bar off the terminal. It can be called more than once.
func (b *Bar) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.terminal != nil && !b.closed {
		b.bar.Abort(true)
		b.terminal.Wait()
	}
	b.closed = true
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd()))
}

// Status describes a copy that is under way.
func Status(t model.Transfer) string {
	text := fmt.Sprintf("%s of %s, %s of %s%s", grouped(t.Files), files(t.FoundFiles), t.Bytes, t.FoundBytes, rate(t))
	if t.FailureCount > 0 {
		text += fmt.Sprintf(", %s failed", grouped(t.FailureCount))
	}
	return text
}

// Summary describes a finished copy, as in "1,234 files, 56.7MiB in 0.4 s (141.8MiB/s)".
func Summary(t model.Transfer) string {
	digits := 1
	if t.Seconds < 0.1 {
		digits = 3
	}
	text := fmt.Sprintf("%s, %s in %.*f s%s", files(t.Files), t.Bytes, digits, t.Seconds, rate(t))
	if t.Resumed > 0 {
		text += fmt.Sprintf(", %s already copied", grouped(t.Resumed))
	}
	if t.Untouched > 0 {
		text += fmt.Sprintf(", %s untouched and not written", grouped(t.Untouched))
	}
	if t.Verified {
		text += ", verified"
	}
	return text
}

func rate(t model.Transfer) string {
	if t.Seconds <= 0 || t.Resumed > 0 {
		return ""
	}
	return fmt.Sprintf(" (%s/s)", t.Rate())
}

func files(count int64) string {
	if count == 1 {
		return "1 file"
	}
	return grouped(count) + " files"
}

func grouped(count int64) string {
	if count < 1000 {
		return strconv.FormatInt(count, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(count/1000), count%1000)
}

// Duration spells seconds to about three digits, as in 0.25s, 42s or 3h5m.
func Duration(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.2fs", seconds)
	case d < time.Hour:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
