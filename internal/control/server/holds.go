package server

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
	"time"

	"dataaccelerator/internal/control/state"
	"dataaccelerator/internal/model"
)

func (c *Controller) announceHold(b *model.Buffer) {
	if c.HoldCommand != "" {
		c.runHoldCommand(b)
	}
	if c.life.Err() == nil { // otherwise the next start tells the owner
		c.Handle(state.HoldAnnounced{Buffer: b})
	}
}

// runHoldCommand passes the facts in the environment, where no shell reads them as code.
func (c *Controller) runHoldCommand(b *model.Buffer) {
	event := "held"
	if b.Reminded && c.Hold > model.ReminderLead {
		event = "reminder"
	}
	ctx, cancel := context.WithTimeout(c.life, time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, c.HoldCommand)
	command.WaitDelay = time.Second
	command.Env = []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"DAC_EVENT=" + event,
		"DAC_BUFFER=" + b.UniqueName(),
		"DAC_USER=" + b.Owner.Name,
		fmt.Sprint("DAC_UID=", b.Owner.UID),
		"DAC_REASON=" + strings.ReplaceAll(b.Reason, "\x00", ""),
		"DAC_HELD_UNTIL=" + b.HeldUntil.Format(time.RFC3339),
		"DAC_POSSIBLE_LOSS=" + b.Loss(),
	}
	if output, err := command.CombinedOutput(); err != nil {
		slog.Error("the hold command failed, so the owner may not know", "name", b.UniqueName(),
			"error", err, "output", string(output))
	}
}
