package dacctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
	"dataaccelerator/internal/model/directive"
)

// A verdict is what check --json prints.
type verdict struct {
	Accepted bool `json:"accepted"`
	// Capacity is that of the job's own buffer, as written.
	Capacity model.Size `json:"capacity_bytes"`
	// JudgedBy is "daemon", "saved-copy" or "language".
	JudgedBy string        `json:"judged_by"`
	Errors   []string      `json:"errors"`
	Warnings []string      `json:"warnings"`
	Request  model.Request `json:"request"`
}

func (v *verdict) judge(ctx context.Context, s *script, lua bool) error {
	user, err := currentUser(lua)
	if err != nil {
		return err
	}
	view, hasView := v.findView(ctx)
	user.RsyncSlashes = view.RsyncSlashes
	result, err := directive.Parse(s.text, user)
	if err != nil {
		return refusal{s.path, err}
	}
	r := result.Request
	v.Request, v.Warnings = r, append(v.Warnings, result.Warnings...)
	if r.Job != nil {
		v.Capacity = r.Job.Capacity
	}
	if asksNothing(r) {
		v.Warnings = append(v.Warnings, noDirectives)
	}
	if r.Job != nil && r.Job.Cached == "" && len(r.StageOut)+len(r.Journals) == 0 && r.Checkpoint == nil {
		v.warnf(r.Job.Line, "no line saves anything, so what the job leaves in this buffer is erased; add a #DW stage_out line for its results")
	}
	for _, stage := range r.StageIn {
		v.checkInput(stage, false, user)
	}
	for _, stage := range r.StageOut {
		if stage.Type == model.List {
			v.checkInput(stage, true, user)
		}
	}
	if hasView {
		err = checkSite(r, view)
	} else {
		err = directive.CheckLanguagePools(r)
	}
	if err != nil {
		return refusal{s.path, err}
	}
	return nil
}

// findView asks only a configured daemon: a private one takes any capacity and any path.
func (v *verdict) findView(ctx context.Context) (api.View, bool) {
	if !configured() {
		return api.View{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*briefPatience)
	defer cancel()
	view, err := api.GetView.Call(ctx, api.NewClient(api.Socket(), 0), api.Empty{})
	if err == nil {
		v.JudgedBy = "daemon"
		return view, true
	}
	view, err = api.LoadView(api.Socket())
	if err == nil {
		v.JudgedBy = "saved-copy"
		v.Warnings = append(v.Warnings, fmt.Sprintf("dacd does not answer at %s, so the pools are as it last saved them", api.Socket()))
		return view, true
	}
	v.Warnings = append(v.Warnings, fmt.Sprintf("dacd does not answer at %s, so the language alone was judged", api.Socket()))
	return api.View{}, false
}

func (v *verdict) warnf(line int, format string, args ...any) {
	v.Warnings = append(v.Warnings, fmt.Sprintf("line %d: ", line)+fmt.Sprintf(format, args...))
}

// checkInput looks at a central path that a stage reads.
func (v *verdict) checkInput(s model.Stage, out bool, user directive.Context) {
	if !filepath.IsAbs(s.Central) || strings.Contains(s.Central, "%") {
		return // not known until the job is submitted
	}
	info, err := os.Stat(s.Central)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		v.warnf(s.Line, "%q does not exist yet; staging fails without it", s.Central)
	case err != nil:
		v.warnf(s.Line, "%q cannot be reached from here: %v", s.Central, errors.Unwrap(err))
	case info.IsDir() && s.Type != model.Directory:
		v.warnf(s.Line, "%q is a directory; write type=directory", s.Central)
	case !info.IsDir() && s.Type == model.Directory:
		v.warnf(s.Line, "%q is not a directory; write type=file", s.Central)
	case s.Type == model.List && info.Mode().IsRegular():
		v.checkList(s, out, user)
	}
}

// checkList only warns, because the list can still change before it is used.
func (v *verdict) checkList(s model.Stage, out bool, user directive.Context) {
	list, err := files.ReadPast(s.Central, directive.MaxListBytes)
	if err != nil {
		v.warnf(s.Line, "%v", err)
		return
	}
	shown := 0
	for _, err := range directive.ParseList(list, out, user) {
		if err == nil {
			continue
		}
		shown++
		if shown > problemsShown {
			v.warnf(s.Line, "list %q has more mistakes", s.Central)
			return
		}
		v.warnf(s.Line, "list %q: %v", s.Central, err)
	}
}

func (v *verdict) print(w io.Writer, path string) error {
	var t table
	r := v.Request
	t.field("Accepted:", path)
	t.field("Judged by:", v.JudgedBy)
	if r.Job != nil {
		t.field("Buffer:", describeSpace(*r.Job))
	}
	if r.Swap != nil {
		t.field("Swap:", r.Swap.PerNode.String()+" on each node")
	}
	for _, c := range r.Create {
		t.field("Creates:", describeCreation(c))
	}
	for _, a := range r.Attach {
		t.field("Uses:", a.Name)
	}
	for _, d := range r.Destroy {
		t.field("Destroys:", d.Name)
	}
	t.field("Stage in:", stageLines(r.StageIn, "to")...)
	t.field("Stage out:", stageLines(r.StageOut, "from")...)
	addServices(&t, r)
	return t.print(w)
}
