package agent

import (
	"context"
	"errors"
	"log"
	"strings"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/stage"
)

func TestTheLogNamesTheJobOfAFailedTask(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)

	h := &Host{Guard: func(context.Context, protocol.Site) error { return errors.New("no nft") }}
	mount := &protocol.MountTask{Job: protocol.Job{Token: "4711"}}
	h.Perform(t.Context(), protocol.Task{TaskID: protocol.TaskID{Buffer: "abc", Action: model.Attach}, Mount: mount}, stage.Line{})
	if want := "task failed buffer=abc token=4711 action=attach"; !strings.Contains(logged.String(), want) {
		t.Errorf("the log lacks %q:\n%s", want, &logged)
	}
}

// A reading may walk the whole buffer, which thousands of nodes must not do at once.
func TestOnlyTheChosenNodeMeasuresABufferAtItsEnd(t *testing.T) {
	for _, chosen := range []bool{true, false} {
		h := &Host{
			AttachedDir: t.TempDir(), JournalDir: t.TempDir(), ExtrasDir: t.TempDir(),
			AwaitExit: func(context.Context, string, uint32) error { return nil },
			Gauge:     func(context.Context, protocol.Volume, string) (model.Fill, error) { return model.Fill{}, nil },
		}
		h.Configure(t.Context(), protocol.Site{MountRoot: t.TempDir()})
		mounts := protocol.MountTask{Job: protocol.Job{Token: "1"}, Gauge: chosen}
		attached := h.Perform(t.Context(), protocol.Task{TaskID: protocol.TaskID{Action: model.Attach}, Mount: &mounts}, stage.Line{})
		detach := protocol.Task{TaskID: protocol.TaskID{Action: model.Detach}, Unmount: &protocol.UnmountTask{MountTask: mounts}}
		detached := h.Perform(t.Context(), detach, stage.Line{})
		if attached.Error != "" || detached.Error != "" || (detached.Reading != nil) != chosen {
			t.Errorf("chosen is %t, and the node answers %+v and %+v", chosen, attached, detached)
		}
	}
}
