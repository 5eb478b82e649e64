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
