package agent

import (
	"context"
	"testing"
	"testing/synctest"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

// A performer is a machine that only does tasks.
type performer func(context.Context, api.Task, func(model.Transfer)) model.Outcome

func (performer) BootID() string                                   { return "this boot" }
func (performer) Acknowledge(int64) error                          { return nil }
func (performer) Sweep(context.Context, map[string]bool) bool      { return false }
func (performer) Measure(context.Context) api.Meters               { return api.Meters{} }
func (performer) Configure(context.Context, api.Site)              {}
func (performer) Inventory(context.Context) (api.Inventory, error) { return api.Inventory{}, nil }
func (performer) Answer(context.Context, api.HostRequest) (api.Answer, error) {
	return api.Answer{}, nil
}
func (p performer) Perform(ctx context.Context, t api.Task, line stage.Line) model.Outcome {
	return p(ctx, t, line.Progress)
}

// results returns the next report that has any.
func results(link api.Stream[api.Report, api.Orders]) (*api.Report, error) {
	for {
		if report, err := link.Receive(); err != nil || len(report.Results) > 0 {
			return report, err
		}
	}
}

func orders(whole bool, actions ...model.Action) *api.Orders {
	o := &api.Orders{Whole: whole, Tasks: map[model.ID][]api.Task{}}
	for _, action := range actions {
		o.Tasks["b"] = append(o.Tasks["b"], api.Task{TaskID: api.TaskID{Buffer: "b", Action: action, Attempt: 1}})
	}
	return o
}

// connect gives the agent a new link and its first orders.
func connect(t *testing.T, a *Agent, first *api.Orders) (api.Stream[api.Report, api.Orders], context.CancelFunc) {
	ctx, cut := context.WithCancel(t.Context())
	controllerEnd, hostEnd := api.Pipe(ctx)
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
		a := New(t.Context(), performer(func(ctx context.Context, task api.Task, _ func(model.Transfer)) model.Outcome {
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
		a := New(t.Context(), performer(func(context.Context, api.Task, func(model.Transfer)) model.Outcome {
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
		a := New(t.Context(), performer(func(ctx context.Context, task api.Task, _ func(model.Transfer)) model.Outcome {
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
		a := New(t.Context(), performer(func(context.Context, api.Task, func(model.Transfer)) (o model.Outcome) {
			o.Error, failures = failures[0], failures[1:]
			return o
		}))
		link, _ := connect(t, a, orders(true, api.Serve))
		for serving := false; !serving; {
			report, err := results(link)
			if err != nil {
				t.Fatal(err)
			}
			serving = report.Results[0].Error == ""
		}
	})
}
