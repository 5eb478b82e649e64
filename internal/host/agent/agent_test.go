package agent

import (
	"context"
	"testing"
	"testing/synctest"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

// A performer is a machine that only does tasks.
type performer func(context.Context, protocol.Task, func(model.Transfer)) model.Outcome

func (performer) BootID() string                              { return "this boot" }
func (performer) Acknowledge(int64) error                     { return nil }
func (performer) Sweep(context.Context, map[string]bool) bool { return false }
func (performer) Measure(context.Context) protocol.Meters     { return protocol.Meters{} }
func (performer) Configure(context.Context, protocol.Site)    {}
func (performer) Inventory(context.Context) (protocol.Inventory, error) {
	return protocol.Inventory{}, nil
}
func (performer) Answer(context.Context, protocol.HostRequest) (protocol.Answer, error) {
	return protocol.Answer{}, nil
}
func (p performer) Perform(ctx context.Context, t protocol.Task, line stage.Line) model.Outcome {
	return p(ctx, t, line.Progress)
}

// results returns the next report that has any.
func results(link protocol.Stream[protocol.Report, protocol.Orders]) (*protocol.Report, error) {
	for {
		if report, err := link.Receive(); err != nil || len(report.Results) > 0 {
			return report, err
		}
	}
}

func orders(whole bool, actions ...model.Action) *protocol.Orders {
	o := &protocol.Orders{Whole: whole, Boot: "this boot", Tasks: map[model.ID][]protocol.Task{}}
	for _, action := range actions {
		o.Tasks["b"] = append(o.Tasks["b"], protocol.Task{TaskID: protocol.TaskID{Buffer: "b", Action: action, Attempt: 1}})
	}
	return o
}

// connect gives the agent a new link and its first orders.
func connect(t *testing.T, a *Agent, first *protocol.Orders) (protocol.Stream[protocol.Report, protocol.Orders], context.CancelFunc) {
	ctx, cut := context.WithCancel(t.Context())
	controllerEnd, hostEnd := protocol.Pipe(ctx)
	go func() { _ = a.Follow(ctx, hostEnd) }()
	if err := controllerEnd.Send(first); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
	return controllerEnd, cut
}

func TestAnEraseWaitsForTheCopyThatItCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped := make(chan struct{})
		erased := false
		a := New(t.Context(), performer(func(ctx context.Context, task protocol.Task, _ func(model.Transfer)) model.Outcome {
			if task.Action == model.Erase {
				erased = true
				return model.Outcome{}
			}
			<-ctx.Done()
			<-stopped
			return model.Outcome{Error: "cancelled"}
		}))
		link, _ := connect(t, a, orders(true, model.StageOut))
		if err := link.Send(orders(false, model.Erase)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if erased {
			t.Fatal("erased under a copy that was still stopping")
		}
		close(stopped)
		report, err := results(link)
		if err != nil || len(report.Results) != 1 || report.Results[0].Task.Action != model.Erase {
			t.Fatalf("report %+v, %v; want the erase alone", report, err)
		}
	})
}

func TestWorkOutlivesALinkAndIsDoneOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := make(chan struct{})
		runs := 0
		a := New(t.Context(), performer(func(context.Context, protocol.Task, func(model.Transfer)) model.Outcome {
			runs++
			<-finish
			return model.Outcome{}
		}))
		_, cut := connect(t, a, orders(true, model.Create))
		close(finish)
		synctest.Wait() // the result is now stuck in the first link
		cut()
		synctest.Wait()

		link, _ := connect(t, a, orders(true, model.Create))
		report, err := results(link)
		if err != nil || len(report.Results) != 1 || !report.Results[0].Done || runs != 1 {
			t.Fatalf("report %+v, %v, after %d runs", report, err, runs)
		}
	})
}

func TestABufferGrowsDuringACopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(t.Context(), performer(func(ctx context.Context, task protocol.Task, _ func(model.Transfer)) model.Outcome {
			if task.Action == model.StageIn {
				<-ctx.Done()
			}
			return model.Outcome{}
		}))
		link, _ := connect(t, a, orders(true, model.StageIn, model.Grow))
		if report, err := results(link); err != nil || report.Results[0].Task.Action != model.Grow {
			t.Fatalf("report %+v, %v", report, err)
		}
	})
}

func TestServersThatFailToStartAreTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures := []string{"no drive", "no drive", ""}
		a := New(t.Context(), performer(func(context.Context, protocol.Task, func(model.Transfer)) (o model.Outcome) {
			o.Error, failures = failures[0], failures[1:]
			return o
		}))
		link, _ := connect(t, a, orders(true, protocol.Serve))
		for serving := false; !serving; {
			report, err := results(link)
			if err != nil {
				t.Fatal(err)
			}
			serving = report.Results[0].Error == ""
		}
	})
}
