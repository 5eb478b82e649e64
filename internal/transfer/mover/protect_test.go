package mover

import (
	"fmt"
	"syscall"
	"testing"

	"dataaccelerator/internal/base/outage"
	"dataaccelerator/internal/model"
)

func TestKeepExistingWritesOnlyNewNames(t *testing.T) {
	t.Parallel()
	source, destination := ends(t)
	for _, name := range []string{"other", "same", "new/file"} {
		put(t, source+"/"+name, "doubtful")
	}
	put(t, destination+"/other", "good")
	put(t, destination+"/same", "doubtful")
	transfer, err := Copy(t.Context(), []Item{{Source: source, Destination: destination}}, Options{KeepExisting: "the power was cut"})
	wantError(t, err, `/other" is not replaced: the power was cut`)
	if transfer.FailureCount != 1 {
		t.Errorf("transfer is %+v", transfer)
	}
	wantContent(t, destination+"/other", "good")
	wantContent(t, destination+"/new/file", "doubtful")
}

func TestAnOutageCountsBeyondTheListedFailures(t *testing.T) {
	var failures tally
	for i := range 2 * model.MaxListed {
		failures.fail(fmt.Sprint(i), syscall.EACCES)
	}
	if outage.Is(failures.err()) {
		t.Error("a user's mistakes count as an outage")
	}
	failures.fail("last", syscall.EIO)
	if !outage.Is(failures.err()) || !outage.Is(ErrStalled) {
		t.Error("an outage is missed")
	}
}
