package stage

import (
	"path/filepath"
	"strings"

	"dataaccelerator/internal/base/safetext"
	"dataaccelerator/internal/model"
)

// A Transfer is stored, and lists up to twice model.MaxListed problems.
const (
	maxReasonBytes  = 2048
	maxProblemBytes = 512
)

// present words a result for the job's owner, who knows the buffer by its
// variable and not by its place on a storage server.
func present(t model.Transfer, err error, volumes map[string]string) model.Outcome {
	respell := respelling(volumes)
	for _, problems := range [][]model.Problem{t.Failures, t.Skipped, t.Conflicts, t.Warnings} {
		for i, p := range problems {
			problems[i] = model.Problem{
				Path:   printable(respell(p.Path), maxProblemBytes),
				Reason: printable(respell(p.Reason), maxProblemBytes),
			}
		}
	}
	for i, l := range t.Leftovers.Largest {
		t.Leftovers.Largest[i].Path = printable(respell(l.Path), maxProblemBytes)
	}
	t.Notes = nil
	outcome := model.Outcome{Transfer: &t}
	if err != nil {
		outcome.Error = printable(respell(err.Error()), maxReasonBytes)
	}
	return outcome
}

func respelling(volumes map[string]string) func(string) string {
	var pairs []string
	for name, top := range volumes {
		resolved, resolveErr := filepath.EvalSymlinks(top)
		if resolveErr != nil {
			resolved = top
		}
		for _, top := range []string{top, resolved} {
			pairs = append(pairs,
				filepath.Join(top, model.StripedDir), "$"+model.Location{Persistent: name}.Variable(),
				filepath.Join(top, model.PrivateDir)+"/", "$DW_JOB_PRIVATE of ")
		}
	}
	return strings.NewReplacer(pairs...).Replace
}

// printable escapes what a terminal or a log would act on. Text above the limit
// loses its middle, since its ends hold the place and the cause.
func printable(text string, limit int) string {
	text = safetext.Escape(text)
	if len(text) <= limit {
		return text
	}
	const gap = "..."
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], "")
}
