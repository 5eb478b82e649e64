package server

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// notify runs the site's command for a held buffer. The facts travel in the
// environment, where no shell reads them as code.
func (c *Controller) notify(e *entry, b *model.Buffer) {
	if c.HoldCommand != "" {
		ctx, cancel := context.WithTimeout(c.life, time.Minute)
		defer cancel()
		command := exec.CommandContext(ctx, c.HoldCommand)
		command.WaitDelay = time.Second
		command.Env = []string{
			"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
			"DAC_EVENT=" + map[bool]string{false: "held", true: "reminder"}[b.Reminded && c.Hold > model.ReminderLead],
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
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() == nil { // otherwise the next start tells the owner
		c.edit(e, func(work *model.Buffer) { work.Notified = work.Reminded == b.Reminded })
		e.notifying = false
	}
}

// usableErrorFile drops a path that no notice could be appended to. That is no reason to refuse a job.
func usableErrorFile(path string) string {
	if !filepath.IsAbs(path) || len(path) > directive.MaxPathBytes || strings.HasPrefix(path, "/dev/") && !strings.HasPrefix(path, "/dev/shm/") {
		return ""
	}
	return path
}

// lastErrorFile returns that of the owner's last job on a persistent buffer, which has none of its own.
func (c *Controller) lastErrorFile(persistent *model.Buffer) string {
	for _, e := range slices.Backward(c.history) {
		if job := e.work; job.ErrorFile != "" && job.Owner.UID == persistent.Owner.UID &&
			slices.ContainsFunc(job.Uses, func(u model.Use) bool { return u.ID == persistent.ID }) {
			return job.ErrorFile
		}
	}
	return ""
}
