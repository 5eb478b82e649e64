package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

// A slowFirewall ends each run of Guard only when the test sends its result.
type slowFirewall struct {
	results chan error
	// closed holds the first port of each site whose ports have been closed, in order.
	closed []int
}

func (f *slowFirewall) guard(_ context.Context, site protocol.Site) error {
	err := <-f.results
	if err == nil {
		f.closed = append(f.closed, site.FirstPort)
	}
	return err
}

// beginEmpty starts a task without a payload, and returns once that has ended or waits.
// A task that gets past the firewall fails for its lack of a payload.
func beginEmpty(ctx context.Context, h *Host, action model.Action) <-chan model.Outcome {
	outcome := make(chan model.Outcome, 1)
	go func() {
		outcome <- h.Perform(ctx, protocol.Task{TaskID: protocol.TaskID{Action: action}}, stage.Line{})
	}()
	synctest.Wait()
	return outcome
}

func wantErrorWith(t *testing.T, outcome <-chan model.Outcome, text string) {
	t.Helper()
	if o := <-outcome; !strings.Contains(o.Error, text) {
		t.Errorf("the outcome is %+v, want an error with %q", o, text)
	}
}

func TestASlowFirewallHoldsUpOnlyWhatOpensAPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		firewall := &slowFirewall{results: make(chan error)}
		h := &Host{Guard: firewall.guard}
		h.Configure(t.Context(), protocol.Site{FirstPort: 1})
		mount := beginEmpty(t.Context(), h, model.Attach)
		h.Configure(t.Context(), protocol.Site{FirstPort: 2})
		h.Configure(t.Context(), protocol.Site{FirstPort: 3})

		for _, action := range []model.Action{model.Detach, model.Unswap, model.Erase} {
			wantErrorWith(t, beginEmpty(t.Context(), h, action), "no payload")
		}
		ctx, cancel := context.WithCancel(t.Context())
		withdrawn := beginEmpty(ctx, h, protocol.Serve)
		cancel()
		wantErrorWith(t, withdrawn, "canceled")

		firewall.results <- nil
		synctest.Wait()
		if len(mount) > 0 {
			t.Fatal("a mount went ahead before the latest ports were closed")
		}
		firewall.results <- nil
		wantErrorWith(t, mount, "no payload")
		if !slices.Equal(firewall.closed, []int{1, 3}) {
			t.Errorf("the ports of the sites %v were closed", firewall.closed)
		}
	})
}

func TestAFailedFirewallIsAnOutageAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		firewall := &slowFirewall{results: make(chan error)}
		h := &Host{Guard: firewall.guard}
		h.Configure(t.Context(), protocol.Site{FirstPort: 1})
		serve := beginEmpty(t.Context(), h, protocol.Serve)
		firewall.results <- errors.New("no nft")
		if o := <-serve; !o.Outage || o.Error != "close the buffers' ports: no nft" {
			t.Errorf("the outcome is %+v", o)
		}

		first, second := beginEmpty(t.Context(), h, protocol.Serve), beginEmpty(t.Context(), h, model.Attach)
		firewall.results <- nil
		wantErrorWith(t, first, "no payload")
		wantErrorWith(t, second, "no payload")
	})
}

func TestAFailedFirewallDoesNotHideAJobsProcesses(t *testing.T) {
	h := &Host{
		Guard:     func(context.Context, protocol.Site) error { return errors.New("no nft") },
		AwaitExit: func(context.Context, string, uint32) error { return errors.New("they still run") },
	}
	h.Configure(t.Context(), protocol.Site{FirstPort: 1})
	task := protocol.Task{TaskID: protocol.TaskID{Action: model.Await}, Await: &protocol.Job{Token: "7"}}
	if o := h.Perform(t.Context(), task, stage.Line{}); !o.Lingering {
		t.Errorf("the outcome is %+v, want the job's processes found", o)
	}
}
