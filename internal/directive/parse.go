// Package directive turns the #DW and #BB lines of a job script into a
// request. It does no I/O. Errors quote whatever they repeat of a user's text,
// so they are safe to print.
package directive

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"strings"

	"dataaccelerator/internal/buffer"
)

// The limits, each far above real use.
const (
	MaxScriptBytes    = 64 << 20
	MaxListBytes      = 64 << 20
	MaxDirectiveLines = 2000
	// MaxDirectiveBytes bounds all directives together, since the request is stored.
	MaxDirectiveBytes = 256 << 10
	MaxPathBytes      = 4095
	MaxNameBytes      = 64
)

// A Context is what is known about the job whose script is read.
type Context struct {
	// User and Home stand for $USER, and for ~ and $HOME. While User is empty,
	// as at submission, paths that need them are accepted and left as written.
	User, Home string
	// Substituted means that %j and the like have been replaced, so a % is literal.
	Substituted bool
	// Lua selects the rules of Slurm's Lua plugin with Directive=DW.
	Lua bool
	// RsyncSlashes copies a directory into its destination, unless its source ends in a slash.
	RsyncSlashes bool
}

// A Result is an accepted script. Tuning hints are in each Space of the
// Request, and each that no pool uses gets a warning.
type Result struct {
	Request  buffer.Request
	Warnings []string
}

// Parse judges a script by the language alone. Its error has one line for each
// mistake. A script with no directives gives an empty Request.
func Parse(script []byte, c Context) (Result, error) {
	if len(script) > MaxScriptBytes {
		return Result{}, fmt.Errorf("the script is above the limit of %s; move its data to a file of its own", buffer.Size(MaxScriptBytes))
	}
	if isUTF16(script) {
		return Result{}, errors.New("the script is saved as UTF-16; save it as UTF-8")
	}
	p := &parser{Context: c}
	for _, d := range p.directives(script) {
		p.read(d)
	}
	p.checkTogether()
	if err := p.err(); err != nil {
		return Result{}, err
	}
	return Result{Request: p.request, Warnings: p.warnings}, nil
}

type parser struct {
	Context
	mistakes
	request  buffer.Request
	warnings []string
	// dos means that sbatch would refuse the script for its line ends, so that
	// Slurm cannot be misled by them.
	dos bool
}

func (p *parser) warn(line int, format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf("line %d: ", line)+fmt.Sprintf(format, args...))
}

// read adds one directive to the request.
func (p *parser) read(d directive) {
	words, comment, err := split(d.text)
	if err != nil {
		p.refuse(d.line, "%v", err)
		return
	}
	if comment < d.lastJoin {
		p.refuse(d.line, `the comment ends in \, which makes the next line part of it; remove the comment`)
		return
	}
	if len(words) == 0 {
		return
	}
	v := findVerb(words[0].text)
	if v == nil {
		p.refuse(d.line, "unknown directive %s; %s", quote(words[0].text), suggest(words[0].text, verbNames()))
		return
	}
	prefix := v.prefix
	if p.Lua {
		prefix = jobPrefix
	}
	if d.prefix != prefix || v.slurmActs && !strings.HasPrefix(strings.TrimLeft(d.text, blanks), v.name) {
		p.refuse(d.line, "Slurm does not read this spelling of %s; write %s %s", v.name, prefix, v.name)
	}
	if d.unseenAfter != 0 && (v.slurmActs || d.rewritten) {
		p.refuse(d.line, "Slurm stops reading at line %d, which starts with a blank, and would miss this %s; remove the blanks there", d.unseenAfter, v.name)
	}
	before := p.count
	a := p.arguments(d, v, words[1:])
	v.read(p, a)
	if p.count == before {
		p.compareWithSlurm(d, v, a)
	}
}

// checkTogether finds the mistakes that no single line shows.
func (p *parser) checkTogether() {
	r := &p.request
	if s := r.Swap; s != nil {
		switch {
		case r.Job == nil:
			p.refuse(s.Line, "swap is taken from the job's buffer; add a #DW jobdw line with room for every node's swap")
		case r.Job.Capacity > 0 && s.PerNode > r.Job.Capacity:
			p.refuse(s.Line, "swap of %s for each node does not fit in the jobdw's %s; raise capacity= above swap times nodes", s.PerNode, r.Job.Capacity)
		case s.Pool != "" && r.Job.Pool != "" && s.Pool != r.Job.Pool:
			p.refuse(s.Line, "swap is taken from the job's buffer, in pool %s; remove pool= here", quote(r.Job.Pool))
		}
	}
	if _, err := Seats(*r, 1); err != nil && p.count == 0 {
		p.refuse(r.Job.Line, "%v", err)
	}
	attached := map[string]bool{}
	for _, a := range r.Attach {
		attached[a.Name] = true
	}
	changed := map[string]int{}
	change := func(line int, name string) {
		if other, ok := changed[name]; ok && name != "" {
			p.refuse(line, "line %d also creates or destroys %s; remove one, or use two jobs", other, quote(name))
		}
		changed[name] = line
	}
	for _, c := range r.Create {
		change(c.Line, c.Name)
	}
	for _, d := range r.Destroy {
		change(d.Line, d.Name)
		if attached[d.Name] {
			p.refuse(d.Line, "%s would be destroyed before this job, which uses it, starts; destroy it in a later job", quote(d.Name))
		}
	}
	for _, stages := range [][]buffer.Stage{r.StageIn, r.StageOut, serviceStages(*r)} {
		for _, s := range stages {
			p.checkStageHasBuffer(s, attached)
		}
	}
	p.checkServices()
	p.checkDestinations(r.StageIn, func(s buffer.Stage) string { return s.Buffer.String() })
	p.checkDestinations(r.StageOut, func(s buffer.Stage) string { return path.Clean(s.Central) })
}

// checkDestinations refuses two lines of which one would overwrite the other's
// file. Directories may be merged.
func (p *parser) checkDestinations(stages []buffer.Stage, destination func(buffer.Stage) string) {
	first := map[string]buffer.Stage{}
	for _, s := range stages {
		if s.Type == buffer.List || s.Central == "" || s.Buffer.Path == "" {
			continue
		}
		other, taken := first[destination(s)]
		if !taken {
			first[destination(s)] = s
		} else if s.Type == buffer.File || other.Type == buffer.File {
			p.refuse(s.Line, "line %d has the same destination, %s; give each file its own, or end a directory with /", other.Line, quote(destination(s)))
		}
	}
}

func (p *parser) checkStageHasBuffer(s buffer.Stage, attached map[string]bool) {
	job := p.request.Job
	switch name := s.Buffer.Persistent; {
	case name != "":
		if !attached[name] {
			p.refuse(s.Line, "the job does not attach %s; add #DW persistentdw name=%s", name, name)
		}
	case s.Type == buffer.List && len(attached) > 0:
		// The list's entries may all name persistent buffers.
	case job == nil:
		p.refuse(s.Line, "there is no buffer to stage with; add a line such as #DW jobdw capacity=100GiB")
	case job.Cached != "":
		p.refuse(s.Line, "a type=cache buffer fetches its own files; remove this line, or write type=scratch on line %d", job.Line)
	case !job.Has(buffer.Striped):
		p.refuse(s.Line, "private directories cannot be staged; write access_mode=striped,private on line %d", job.Line)
	}
}

// CheckName judges the name of a persistent buffer, which becomes part of a
// shell variable's name.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty; write one such as name=reference_data")
	case len(name) > MaxNameBytes:
		return fmt.Errorf("the name %s is above the limit of %d characters; shorten it", quote(name), MaxNameBytes)
	case isDigit(name[0]):
		return fmt.Errorf("the name %s starts with a digit, which Slurm keeps for job ids; start it with a letter", quote(name))
	case identifier(name) != name:
		return fmt.Errorf("the name %s cannot be part of a shell variable; use only letters, digits and _", quote(name))
	}
	return nil
}

func isUTF16(text []byte) bool {
	return bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff"))
}
