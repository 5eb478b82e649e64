package web

import (
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

func TestAStrangerSeesNoUsersText(t *testing.T) {
	problems := []model.Problem{{Path: "secret", Reason: "secret"}}
	o := api.Overview{Buffers: []api.Status{{
		Name: "4711", JobName: "secret", Reason: "secret", Phase: model.Held, HeldUntil: time.Now(), Report: &model.Summary{Errors: []string{"secret"}},
		Activity: api.Activity{Copies: []api.Copy{{Path: "secret", Transfer: model.Transfer{Failures: problems}}}},
	}}}
	for _, allowed := range []bool{true, false} {
		var text strings.Builder
		if err := pageTemplate().Execute(&text, arrange(o, func(uint32) bool { return allowed }, true)); err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(text.String(), "4711") || strings.Contains(text.String(), "secret") != allowed {
			t.Errorf("allowed %t: %s", allowed, &text)
		}
	}
}
