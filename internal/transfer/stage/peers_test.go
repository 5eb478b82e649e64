package stage

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/need"
	"dataaccelerator/internal/model"
)

func TestAHelperNeedsOnlyItsOwnMountOfTheBuffer(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	s := newSite(t)
	want := contents{}
	for i := range 200 { // more than the leader has room for at once
		want[fmt.Sprint(i)] = strings.Repeat("x", 90_000+i)
		s.write(fmt.Sprint(s.central, "/in/", i), want[fmt.Sprint(i)])
	}
	leader := s.job(false, line(model.Directory, s.central+"/in", "."))
	leader.Helpers = 1
	leader.Rate = model.MiB // until the helper has joined
	helper := s.jobWith(protocol.StagingPayload{Help: &protocol.Help{}})
	helper.Journal, helper.StallLimit = "", 0
	helper.Roots[""] = s.dir + "/elsewhere"
	s.check(os.Symlink(s.top, helper.Roots[""]))

	toLeader, toHelper := make(chan model.PeerMessage, queuedMessages), make(chan model.PeerMessage, queuedMessages)
	ctx, stop := context.WithCancel(t.Context())
	var helping sync.WaitGroup
	defer helping.Wait()
	defer stop()
	helping.Go(func() {
		Run(ctx, helper, Line{Inbox: toHelper, Send: func(m model.PeerMessage) {
			toLeader <- model.PeerMessage{Peer: "s2", Body: m.Body}
			toLeader <- model.PeerMessage{Rate: model.PiB}
		}})
	})
	o := Run(ctx, leader, Line{Inbox: toLeader, Send: func(m model.PeerMessage) { toHelper <- m }})
	if o.Error != "" || o.Transfer.Helpers["s2"] == 0 {
		t.Errorf("the outcome is %q, with %+v", o.Error, o.Transfer)
	}
	s.expect(s.striped, want)
}
