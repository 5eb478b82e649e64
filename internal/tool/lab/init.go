package lab

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// restartDelay keeps a daemon that fails at once from taking a whole CPU.
const restartDelay = 250 * time.Millisecond

// Init is a host's first process. It builds the host's files, keeps its daemons
// running and reaps orphans. It returns only if the host cannot boot.
func Init(dir, name string) error {
	if os.Getpid() != 1 {
		return errors.New(InitArgument + " is for daclab's own use")
	}
	if err := awaitRelease(); err != nil {
		return err
	}
	l, err := Open(dir)
	if err != nil {
		return err
	}
	h := fabric
	if name != fabric.name {
		h, err = l.host(name)
		if err != nil {
			return err
		}
	}
	if err := errors.Join(unix.Sethostname([]byte(name)), l.enterRoot(h)); err != nil {
		return err
	}
	if l.bootsSystemd(h) {
		return becomeSystemd(len(l.driveNames(h)))
	}
	// The drives stay attached for as long as these stay open.
	for i := range l.driveNames(h) {
		syscall.CloseOnExec(firstExtraFile + i)
	}
	// Catching every signal, unlike ignoring it, is not passed on to the daemons.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals)
	fmt.Println()
	services := l.services(h)
	for tick := time.NewTicker(2 * pause); ; {
		reap(services)
		for i := range services {
			services[i].startIfDue()
		}
		select {
		case <-signals:
		case <-tick.C:
		}
	}
}

// A service is a daemon that is started again whenever it ends. Its children are left alone.
type service struct {
	name string
	// command returns nil while the service must wait for something.
	command func() []string
	// input, if set, is the file for its standard input.
	input string

	pid int
	due time.Time
}

func always(args ...string) func() []string { return func() []string { return args } }

func (s *service) runFile(suffix string) string { return "/run/" + s.name + suffix }

func reap(services []service) {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		for i := range services {
			if s := &services[i]; s.pid == pid {
				slog.Info(s.name+" ended", "status", status.ExitStatus(), "signal", int(status.Signal()))
				s.pid = 0
				s.due = time.Now().Add(restartDelay)
				os.Remove(s.runFile(".pid"))
				if status.ExitStatus() > 0 {
					_ = os.WriteFile(s.runFile(".failed"), nil, 0o644) // it only spares Up a long wait
				}
			}
		}
	}
}

func (s *service) startIfDue() {
	if s.pid != 0 || time.Now().Before(s.due) || exists(s.runFile(".hold")) {
		return
	}
	if args := s.command(); args != nil {
		if err := s.start(args); err != nil {
			slog.Error("start "+s.name, "error", err)
			s.due = time.Now().Add(restartDelay)
		}
	}
}

func (s *service) start(args []string) error {
	program, err := findProgram(args[0], hostPath)
	if err != nil {
		return err
	}
	inputPath := os.DevNull
	if exists(s.input) {
		inputPath = s.input
	}
	input, err := os.Open(inputPath)
	if err != nil {
		return err
	}
	defer input.Close()
	log, err := openLog(logDir, s.name)
	if err != nil {
		return err
	}
	defer log.Close()
	s.pid, err = syscall.ForkExec(program, args, &syscall.ProcAttr{
		Dir: "/", Env: os.Environ(), Files: []uintptr{input.Fd(), log.Fd(), log.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return err
	}
	// Renaming means that nobody reads half a number.
	if err := os.WriteFile(s.runFile(".new"), []byte(strconv.Itoa(s.pid)+"\n"), 0o644); err != nil {
		return err
	}
	return os.Rename(s.runFile(".new"), s.runFile(".pid"))
}

func openLog(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}
