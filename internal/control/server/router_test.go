package server

import (
	"reflect"
	"testing"
	"testing/synctest"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

var (
	leading = protocol.TaskID{Buffer: "B", Action: model.StageIn, Attempt: 1}
	helping = protocol.TaskID{Buffer: "B", Action: model.StageIn, Attempt: 1, Helping: true}
)

// A peer is a host's end of its link, with the messages that have come over it.
type peer struct {
	protocol.Stream[protocol.Orders, protocol.Report]
	t     *testing.T
	inbox chan protocol.TaskMessage
}

func (s shell) peer(name string) peer {
	if err := s.Enrol(s.life, model.Host{Name: name, Roles: model.Roles}); err != nil {
		s.t.Fatal(err)
	}
	ours, theirs := protocol.Pipe(s.life)
	go func() { _ = s.ServeHost(s.life, name, ours) }()
	p := peer{theirs, s.t, make(chan protocol.TaskMessage, 16)}
	go func() {
		for orders, err := p.Receive(); err == nil; orders, err = p.Receive() {
			for _, m := range orders.Messages {
				p.inbox <- m
			}
		}
	}()
	synctest.Wait()
	return p
}

// copyOnThree has s1 lead a copy, with which s2 and s3 help.
func (s shell) copyOnThree() (s1, s2, s3 peer) {
	s.router.update(map[model.ID]state.Routes{"B": {{Task: leading, Leader: "s1", Helpers: []string{"s2", "s3"}}}})
	return s.peer("s1"), s.peer("s2"), s.peer("s3")
}

func message(task protocol.TaskID, peer, body string) protocol.TaskMessage {
	return protocol.TaskMessage{Task: task, PeerMessage: model.PeerMessage{Peer: peer, Body: []byte(`"` + body + `"`)}}
}

func (p peer) write(messages ...protocol.TaskMessage) {
	p.t.Helper()
	if err := p.Send(&protocol.Report{Messages: messages}); err != nil {
		p.t.Fatal(err)
	}
}

func (p peer) expect(messages ...protocol.TaskMessage) {
	p.t.Helper()
	for _, want := range messages {
		if got := <-p.inbox; !reflect.DeepEqual(got, want) {
			p.t.Fatalf("got %+v, want %+v", got, want)
		}
	}
}

func expectSilence(t *testing.T, peers ...peer) {
	t.Helper()
	synctest.Wait()
	for _, p := range peers {
		if len(p.inbox) > 0 {
			t.Errorf("%+v was delivered", <-p.inbox)
		}
	}
}

func TestMessagesPassWhileTheCoreIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t)
		s1, s2, s3 := s.copyOnThree()
		s.Inspect(func(*state.Core) {
			// This report has to wait for the core, and the messages behind it do not.
			if err := s1.Send(&protocol.Report{Results: []protocol.Result{{Task: leading}}}); err != nil {
				t.Fatal(err)
			}
			s1.write(message(leading, "", "call"), message(leading, "s3", "part"))
			s2.expect(message(helping, "s1", "call"))
			s3.expect(message(helping, "s1", "call"), message(helping, "s1", "part"))
			s3.write(message(helping, "", "done"))
			s1.expect(message(leading, "s3", "done"))
		})
		expectSilence(t, s1, s2, s3)
	})
}

func TestAHostSpeaksOnlyForItsOwnTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t)
		s1, s2, s3 := s.copyOnThree()
		outsider := s.peer("c1")
		earlier := helping
		earlier.Attempt = 0
		outsider.write(message(helping, "", "x"), message(leading, "", "x"), message(leading, "s2", "x"))
		s1.write(message(helping, "", "x"), message(leading, "c1", "x"))
		s2.write(message(leading, "s3", "x"), message(earlier, "", "x"))
		expectSilence(t, s1, s2, s3, outsider)

		greedy := message(helping, "s3", "more")
		greedy.Rate, greedy.Room = model.PiB, model.PiB
		s2.write(greedy)
		s1.expect(message(leading, "s2", "more"))

		s.router.update(map[model.ID]state.Routes{"B": nil})
		s1.write(message(leading, "", "x"))
		s2.write(message(helping, "", "x"))
		expectSilence(t, s1, s2, s3, outsider)
	})
}

func TestMessagesFollowAHostToItsNewLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShell(t)
		s1, old, _ := s.copyOnThree()
		s2 := s.peer("s2")
		old.write(message(helping, "", "late"))
		s1.write(message(leading, "s2", "part"))
		s2.expect(message(helping, "s1", "part"))
		expectSilence(t, s1, old)
	})
}
