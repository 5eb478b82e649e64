package server

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

const (
	testHost     = "only"
	stepLimit    = 2 * time.Minute
	abandonLimit = time.Minute
)

var root = api.Caller{Host: testHost, Roles: model.Roles}

// A shell is a controller of one host, in fake time. Its commits are answered without a store.
type shell struct {
	*Controller
	t    *testing.T
	stop context.CancelFunc
}

func newShell(t *testing.T) shell {
	life, stop := context.WithCancel(t.Context())
	settings := Settings{SaveView: func(api.View) error { return nil }, Settings: state.Settings{
		Pools: []state.Pool{{Name: "default", Grain: model.GiB, Path: "/pool", Capacity: model.TiB}},
		Hold:  time.Hour, StepLimit: stepLimit, AbsenceLimit: time.Hour, AbandonLimit: abandonLimit,
	}}
	c, err := newController(life, nil, settings, state.Stored{})
	if err != nil {
		t.Fatal(err)
	}
	go c.log.write()
	t.Cleanup(c.log.close)
	go func() {
		for {
			select {
			case <-c.commits:
				c.Handle(state.Committed{})
			case <-life.Done():
				return
			}
		}
	}()
	if err := c.Enrol(life, model.Host{Name: testHost, Roles: model.Roles}); err != nil {
		t.Fatal(err)
	}
	return shell{c, t, stop}
}

// link connects the host, and returns its end of the stream and what ServeHost returns.
func (s shell) link() (protocol.Stream[protocol.Orders, protocol.Report], <-chan error) {
	ours, theirs := protocol.Pipe(s.life)
	ended := make(chan error, 1)
	go func() { ended <- s.ServeHost(s.life, testHost, ours) }()
	synctest.Wait()
	return theirs, ended
}

// obey has the host succeed in all its tasks.
func obey(host protocol.Stream[protocol.Orders, protocol.Report]) {
	for {
		orders, err := host.Receive()
		if err != nil {
			return
		}
		report := new(protocol.Report)
		for _, tasks := range orders.Tasks {
			for _, task := range tasks {
				report.Results = append(report.Results, protocol.Result{Task: task.TaskID, Done: true})
			}
		}
		if host.Send(report) != nil {
			return
		}
	}
}

func (s shell) withObedientHost() shell {
	host, _ := s.link()
	go obey(host)
	return s
}

func setupOf(token string) state.Setup {
	return state.Setup{SetupRequest: api.SetupRequest{Token: token}, Request: model.Request{Job: &model.Space{Capacity: model.GiB}}}
}

func (s shell) mustCall(request state.Request) {
	s.t.Helper()
	if _, err := s.Call(s.life, root, request); err != nil {
		s.t.Fatalf("%T: %v", request, err)
	}
}

func (s shell) expectPhase(token string, want model.Phase) {
	s.t.Helper()
	synctest.Wait()
	s.mu.Lock() // Inspect would send a Tick, and hide a timer that has not fired
	defer s.mu.Unlock()
	if status, err := s.core.Describe(root, token); status.Phase != want {
		s.t.Fatalf("job %s is %q (%v), and should be %s", token, status.Phase, err, want)
	}
}

func TestTheTimerEndsAStepAtItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t)
		s.link() // the host never reads its orders
		began := time.Now()
		_, err := s.Call(s.life, root, setupOf("1"))
		if err == nil || !strings.Contains(err.Error(), "no answer within") || time.Since(began) != stepLimit {
			t.Fatalf("setup returned %v after %s", err, time.Since(began))
		}
	})
}

func TestACallerThatHangsUpNoLongerKeepsItsJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t).withObedientHost()
		s.mustCall(setupOf("run-a"))
		ctx, cancel := context.WithTimeout(s.life, 24*time.Hour)
		defer cancel()
		if _, err := s.Call(ctx, root, state.Keep{Token: "run-a"}); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the call returned %v", err)
		}
		time.Sleep(abandonLimit - time.Second)
		s.expectPhase("run-a", model.Ready)
		time.Sleep(time.Second)
		s.expectPhase("run-a", model.Released)
		if len(s.replies) > 0 {
			t.Errorf("%d calls are still waited for", len(s.replies))
		}
	})
}

func TestAControllerThatStopsTellsCallersToAskAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t)
		s.link()
		time.AfterFunc(time.Second, s.stop)
		if _, err := s.Call(t.Context(), root, setupOf("1")); connect.CodeOf(err) != connect.CodeUnavailable {
			t.Fatalf("the call returned %v", err)
		}
	})
}

func TestAHostThatReadsLateGetsEveryOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t)
		host, _ := s.link()
		tokens := []string{"1", "2", "3"}
		for _, token := range tokens {
			s.startCall(root, setupOf(token))
			s.expectPhase(token, model.Creating)
		}
		go obey(host)
		for _, token := range tokens {
			s.expectPhase(token, model.Ready)
		}
	})
}

func TestANewLinkTakesOverFromOneThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t)
		_, ended := s.link()
		s.startCall(root, setupOf("1"))
		s.expectPhase("1", model.Creating)
		s.withObedientHost()
		if err := <-ended; !errors.Is(err, errLinkClosed) {
			t.Errorf("the old link ended with %v", err)
		}
		s.expectPhase("1", model.Ready)
		s.mustCall(setupOf("2"))
		s.expectPhase("2", model.Ready) // the old link's end has not disconnected the host
	})
}

// A stuckLog takes no line until it is opened.
type stuckLog struct {
	opened chan struct{}
	text   strings.Builder
}

func (l *stuckLog) Write(line []byte) (int, error) {
	<-l.opened
	return l.text.Write(line)
}

func useStuckLog(t *testing.T) *stuckLog {
	stuck, before, output := &stuckLog{opened: make(chan struct{})}, slog.Default(), log.Writer()
	slog.SetDefault(slog.New(slog.NewTextHandler(stuck, nil)))
	t.Cleanup(func() {
		slog.SetDefault(before)
		log.SetOutput(output) // SetDefault has redirected it, and does not undo that
	})
	return stuck
}

func TestALogThatBlocksStopsNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := useStuckLog(t)
		s := newShell(t).withObedientHost()
		for _, request := range []state.Request{setupOf("1"), state.Attach{Token: "1"}, state.Teardown{Token: "1"}} {
			s.mustCall(request)
		}
		s.expectPhase("1", model.Released)
		close(log.opened)
		synctest.Wait()
		if text := log.text.String(); !strings.Contains(text, "buffer running") || !strings.Contains(text, "buffer released") {
			t.Errorf("the log lacks some lines:\n%s", text)
		}
	})
}

func TestALogThatBlocksCostsBoundedMemoryAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, queue := useStuckLog(t), newLogQueue()
		go queue.write()
		queue.add([]slog.Record{{Message: "first"}})
		synctest.Wait()
		unwanted := []slog.Record{{Level: slog.LevelDebug}}
		for range queuedLines + 7 {
			queue.add(unwanted)
		}
		began := time.Now()
		queue.close()
		if time.Since(began) != drainLimit {
			t.Errorf("stopping took %s", time.Since(began))
		}
		close(log.opened)
		synctest.Wait()
		if text := log.text.String(); !strings.Contains(text, "some were dropped") || !strings.Contains(text, "lines=7\n") {
			t.Errorf("the log does not tell of the 7 lines that were dropped:\n%s", text)
		}
	})
}
