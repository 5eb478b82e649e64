package progress

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"dataaccelerator/internal/model"
)

func TestSummary(t *testing.T) {
	for want, transfer := range map[string]model.Transfer{
		"1,234 files, 56MiB in 0.4 s (140MiB/s)":           {Files: 1234, Bytes: 56 * model.MiB, Seconds: 0.4},
		"1 file, 3B in 0.002 s (1.5KiB/s)":                 {Files: 1, Bytes: 3, Seconds: 0.002},
		"0 files, 0B in 0.000 s":                           {},
		"1,000,005 files, 1GiB in 2.0 s, 7 already copied": {Files: 1000005, Bytes: model.GiB, Seconds: 2, Resumed: 7},
	} {
		if got := Summary(transfer); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestALogGetsALineEveryFewSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		bar := New(&log, "stage-in")
		for second := range int64(8) {
			bar.Update(model.Transfer{Files: second, FoundFiles: 8, FoundBytes: model.KiB, FailureCount: second / 6})
			time.Sleep(time.Second)
		}
		bar.Close()
		time.Sleep(lineInterval)
		bar.Update(model.Transfer{})
		if want := "stage-in: 3 of 8 files, 0B of 1KiB\nstage-in: 6 of 8 files, 0B of 1KiB, 1 failed\n"; log.String() != want {
			t.Errorf("got %q, want %q", log.String(), want)
		}
	})
}

func TestATerminalGetsABar(t *testing.T) {
	t.Setenv("TERM", "xterm")
	screen, terminal := openTerminal(t)
	bar := New(terminal, "stage-in")
	defer bar.Close()
	bar.Update(model.Transfer{Files: 1, FoundFiles: 2})
	line, err := bufio.NewReader(screen).ReadString('\n')
	if err != nil || !strings.Contains(line, "stage-in [====") || !strings.Contains(line, "----] 1 of 2 files") {
		t.Errorf("the terminal shows %q (%v)", line, err)
	}
}

func openTerminal(t *testing.T) (screen, terminal *os.File) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	t.Cleanup(func() { screen.Close() })
	fd := int(screen.Fd())
	check(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	check(unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 120}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	t.Cleanup(func() { terminal.Close() })
	return screen, terminal
}
