package refresh_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/service/dataset/refresh"
	"dataaccelerator/internal/transfer/mover"
)

// A helper is another server, with the faults that a test gives it.
type helper struct {
	// lacksSource has it fail every batch, and silent has it answer only the leader's first call.
	lacksSource, silent bool
}

// helpedBy connects a refresh with helpers, as the controller does.
func (s *set) helpedBy(helpers map[string]helper) func(*refresh.Options) {
	return func(o *refresh.Options) {
		ctx, stop := context.WithCancel(context.Background())
		var running sync.WaitGroup
		s.t.Cleanup(func() { stop(); running.Wait() })
		leader, inboxes := make(chan model.PeerMessage, 100), map[string]chan model.PeerMessage{}
		for name, h := range helpers {
			inboxes[name] = make(chan model.PeerMessage, 100)
			var first sync.Once
			peers := &mover.Peers{Inbox: inboxes[name], Import: func(path string) (string, error) { return path, nil }}
			peers.Send = func(m model.PeerMessage) {
				m.Peer = name
				if h.silent {
					first.Do(func() { leader <- m })
				} else {
					leader <- m
				}
			}
			if h.lacksSource {
				peers.Import = func(string) (string, error) { return "", errors.New("not mounted") }
			}
			to := o.Store
			running.Go(func() { refresh.Help(ctx, to, peers, false) })
		}
		// The limit keeps the leader from ending before its helpers have begun.
		o.Rate = func() int64 { return 1 << 20 }
		o.Peers = &mover.Peers{Inbox: leader, Helpers: len(helpers), Send: func(m model.PeerMessage) {
			for name, inbox := range inboxes {
				if m.Peer == "" || m.Peer == name {
					inbox <- m
				}
			}
		}}
	}
}

func TestServersShareTheWork(t *testing.T) {
	source := many(t, 7000, 500)
	for name, c := range map[string]struct {
		helpers map[string]helper
		useful  []string
	}{
		"sound":  {map[string]helper{"s2": {}, "s3": {}}, []string{"s2", "s3"}},
		"faulty": {map[string]helper{"s2": {lacksSource: true}, "s3": {silent: true}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSet(t, source)
			synctest.Test(t, func(t *testing.T) {
				s.t = t
				transfer := s.wantSource(7000, s.helpedBy(c.helpers))
				s.fsck(transfer.Dataset.Name)
				if got := slices.Sorted(maps.Keys(transfer.Helpers)); !slices.Equal(got, c.useful) || transfer.Bytes != 7000*500 {
					t.Errorf("%v helped with %d bytes", transfer.Helpers, transfer.Bytes)
				}
			})
		})
	}
}
