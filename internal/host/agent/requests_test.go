package agent

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// A slowMachine never finishes adopting a drive, and has readings once gauged is closed.
type slowMachine struct {
	performer
	gauged chan struct{}
}

func (slowMachine) Answer(ctx context.Context, r protocol.HostRequest) (protocol.Answer, error) {
	if r.Kind == protocol.AdoptDrive.Name {
		<-ctx.Done()
	}
	return protocol.Answer{}, nil
}

func (m slowMachine) Measure(context.Context) protocol.Meters {
	select {
	case <-m.gauged:
		return protocol.Meters{Buffers: map[model.ID]model.Reading{"b": {}}}
	default:
		return protocol.Meters{}
	}
}

// awaitReport fails after half a minute, which is before the next inventory.
func awaitReport(t *testing.T, link protocol.Stream[protocol.Report, protocol.Orders], cut func(), wanted func(*protocol.Report) bool) {
	t.Helper()
	defer time.AfterFunc(inventoryPeriod/2, cut).Stop()
	for {
		report, err := link.Receive()
		if err != nil {
			t.Fatal("no such report came")
		}
		if wanted(report) {
			return
		}
	}
}

func TestASlowRequestHoldsUpNoOtherKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := orders(true)
		first.Requests = []protocol.HostRequest{{Number: 1, Kind: protocol.AdoptDrive.Name, Inventory: true}}
		link, cut := connect(t, New(t.Context(), slowMachine{}), first)
		if err := link.Send(&protocol.Orders{Requests: []protocol.HostRequest{{Number: 2, Kind: protocol.PlanVolume.Name}}}); err != nil {
			t.Fatal(err)
		}
		awaitReport(t, link, cut, func(r *protocol.Report) bool {
			_, answered := r.Answers[2]
			return answered
		})
	})
}

func TestAnIdleNodeMetersAgainForAGauge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount := func(context.Context, protocol.Task, func(model.Transfer)) model.Outcome { return model.Outcome{} }
		machine := slowMachine{performer: mount, gauged: make(chan struct{})}
		link, cut := connect(t, New(t.Context(), machine), orders(true))
		time.Sleep(3 * model.MeterPeriod)
		attach := orders(false, model.Attach)
		attach.Tasks["b"][0].Mount = &protocol.MountTask{Gauge: true}
		if err := link.Send(attach); err != nil {
			t.Fatal(err)
		}
		time.Sleep(3 * model.MeterPeriod) // the mount is slow to give its first reading
		close(machine.gauged)
		awaitReport(t, link, cut, func(r *protocol.Report) bool { return r.Meters != nil })
	})
}
