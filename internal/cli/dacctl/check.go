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

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/directive"
	"dataaccelerator/internal/files"
)

const noDirectives = "the script has no #DW or #BB lines, so it gets no buffer"

// A verdict is what check --json prints.
type verdict struct {
	Accepted bool `json:"accepted"`
	// Capacity is that of the job's own buffer, as written.
	Capacity buffer.Size `json:"capacity_bytes"`
	// JudgedBy is "daemon", "saved-copy" or "language".
	JudgedBy string         `json:"judged_by"`
	Errors   []string       `json:"errors"`
	Warnings []string       `json:"warnings"`
	Request  buffer.Request `json:"request"`
}

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check SCRIPT",
		Short: "Judge a job script's directives, without running it",
		Long: `Judge a job script's #DW and #BB lines, and say what they ask for. Nothing is changed.

With a daemon, the request is also compared with its pools and central storage.
With none, the language alone is judged. An input that is missing is a warning,
since an earlier job may yet write it.`,
		Example: `  dacctl check job.sh
  dacctl check --json job.sh | jq .capacity_bytes`,
		Args: operands("SCRIPT"),
	}
	asJSON, lua := jsonFlag(cmd), luaFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		v := verdict{JudgedBy: "language", Errors: []string{}, Warnings: []string{}}
		s, err := readScript(cmd.Context(), args[0])
		if err == nil {
			err = v.judge(cmd.Context(), s, *lua)
		}
		if v.Accepted = err == nil; *asJSON {
			if err != nil {
				v.Errors = strings.Split(mistakesOf(err).Error(), "\n")
			}
			return errors.Join(printJSON(cmd.OutOrStdout(), v), err)
		}
		for _, warning := range v.Warnings {
			notef(cmd.ErrOrStderr(), "warning: %s", warning)
		}
		if err != nil {
			return err
		}
		return v.print(cmd.OutOrStdout(), s.path)
	}
	return cmd
}

// A refusal is the mistakes in a script, one to a line.
type refusal struct {
	path     string
	mistakes error
}

func (r refusal) Error() string { return fmt.Sprintf("%s is refused:\n%v", escape(r.path), r.mistakes) }

func mistakesOf(err error) error {
	if r := (refusal{}); errors.As(err, &r) {
		return r.mistakes
	}
	return err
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
	for _, stage := range r.StageIn {
		v.checkInput(stage, false, user)
	}
	for _, stage := range r.StageOut {
		if stage.Type == buffer.List {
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
	if view, err = api.LoadView(api.Socket()); err == nil {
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
func (v *verdict) checkInput(s buffer.Stage, out bool, user directive.Context) {
	if !filepath.IsAbs(s.Central) || strings.Contains(s.Central, "%") {
		return // not known until the job is submitted
	}
	info, err := os.Stat(s.Central)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		v.warnf(s.Line, "%q does not exist yet; staging fails without it", s.Central)
	case err != nil:
		v.warnf(s.Line, "%q cannot be reached from here: %v", s.Central, errors.Unwrap(err))
	case info.IsDir() && s.Type != buffer.Directory:
		v.warnf(s.Line, "%q is a directory; write type=directory", s.Central)
	case !info.IsDir() && s.Type == buffer.Directory:
		v.warnf(s.Line, "%q is not a directory; write type=file", s.Central)
	case s.Type == buffer.List && info.Mode().IsRegular():
		v.checkList(s, out, user)
	}
}

// checkList only warns, because the list can still change before it is used.
func (v *verdict) checkList(s buffer.Stage, out bool, user directive.Context) {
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
		if shown++; shown > problemsShown {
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

func describeCreation(c buffer.Creation) string {
	text := c.Name + ", " + describeSpace(c.Space)
	if c.Lifetime > 0 {
		text += ", erased after " + c.Lifetime.String()
	}
	return text
}

func describeSpace(s buffer.Space) string {
	text := fmt.Sprintf("%s (%d bytes), %s %s", s.Capacity, int64(s.Capacity), join(s.Modes, ","), spaceType(s))
	if s.Pool != "" {
		text += " in pool " + s.Pool
	}
	if s.WholeDrives() {
		text += ", on whole drives"
	}
	return text
}

func checkSite(r buffer.Request, view api.View) error {
	return errors.Join(directive.CheckPools(r, view.Pools), directive.CheckRoots(r, view.CentralRoots))
}

func asksNothing(r buffer.Request) bool {
	return r.Job == nil && len(r.Attach)+len(r.Create)+len(r.Destroy) == 0
}

func spaceType(s buffer.Space) string {
	if s.Cached != "" {
		return "cache"
	}
	return "scratch"
}
