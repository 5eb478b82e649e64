package directive

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"dataaccelerator/internal/base/text"
	"dataaccelerator/internal/model"
)

const (
	jobPrefix   = "#DW"
	slurmPrefix = "#BB"
	blanks      = " \t"
)

// A directive is one logical line, joined as Slurm joins it.
type directive struct {
	line   int
	prefix string
	text   string // what follows the prefix
	// lastJoin is where in text the last continuation line starts.
	lastJoin int
	// endsInCR means that Slurm would see a carriage return after text.
	endsInCR bool
	// unseenAfter is the line before this one at which Slurm stops reading, if any.
	unseenAfter int
	// rewritten means that Slurm replaces the script with the directives it saw.
	rewritten bool
}

// cut divides a script at its first command.
func cut(script []byte) (header, body string) {
	whole := string(bytes.TrimRight(text.Decode(script), "\x00"))
	end := 0
	for line := range strings.Lines(whole) {
		if rest := strings.TrimLeft(trimIndent(line), blanks+"\r\n"); rest != "" && rest[0] != '#' {
			break
		}
		end += len(line)
	}
	return whole[:end], whole[end:]
}

// Header drops a script's commands. Parse judges the result as it does the
// whole script: lines keep their numbers, and misplaced directives stay.
func (l Language) Header(script []byte) []byte {
	header, body := cut(script)
	short := []byte(header)
	if body == "" {
		return short
	}
	short = append(short, ":\n"...)
	next := 1
	for _, s := range l.strays(body) {
		short = append(short, strings.Repeat("\n", s.offset-next)...)
		short = append(short, jobPrefix+" "+s.verb+"\n"...)
		next = s.offset + 1
	}
	return short
}

// cutPrefix recognises a directive. A comment such as #DWARF is none.
func (l Language) cutPrefix(line string) (prefix, text string, ok bool) {
	for _, prefix := range []string{jobPrefix, slurmPrefix} {
		text, found := strings.CutPrefix(line, prefix)
		if found && (text == "" || !isIdentifierByte(text[0]) || l.findVerb(identifier(text)) != nil) {
			return prefix, text, true
		}
	}
	return "", "", false
}

// intendedVerb recognises a directive whatever its indent and letter case.
func (l Language) intendedVerb(line string) *verb {
	line = trimIndent(line)
	n := len(jobPrefix)
	if len(line) < n {
		return nil
	}
	if !strings.EqualFold(line[:n], jobPrefix) && !strings.EqualFold(line[:n], slurmPrefix) {
		return nil
	}
	return l.findVerb(identifier(trimIndent(line[n:])))
}

// directives returns the header's directives, and refuses those that Slurm
// would pass over without a word.
func (p *parser) directives(script []byte) []directive {
	header, body := cut(script)
	first, _, _ := strings.Cut(header, "\n")
	p.dos = strings.HasPrefix(first, "#!") && strings.HasSuffix(first, "\r")

	var found []directive
	var number, lines, size, unseenAfter int
	var continued, rewritten bool
	var foreign []int
	endContinuation := func() {
		if continued {
			d := found[len(found)-1]
			p.refuse(d.line, `the directive ends in \ but is not continued; start the next line with %s`, d.prefix)
		}
		continued = false
	}
	for raw := range strings.Lines(header) {
		number++
		line := strings.TrimRight(raw, "\r\n")
		if line == "" {
			continue
		}
		prefix, text, ok := p.cutPrefix(line)
		if !ok {
			endContinuation()
			p.checkComment(number, line)
			if foreignDirective().MatchString(line) {
				foreign = append(foreign, number)
			}
			if line[0] != '#' && unseenAfter == 0 {
				unseenAfter = number
			}
			continue
		}
		lines++
		size += len(line)
		if size > MaxDirectiveBytes || lines > MaxDirectiveLines {
			p.refuse(number, "the directives are above the limit of %d lines, or %s in all; stage many files with type=list", MaxDirectiveLines, model.Size(MaxDirectiveBytes))
			return found
		}
		if !utf8.ValidString(text) {
			p.refuse(number, "the line is not UTF-8; save the script as UTF-8, or name the path in a list file")
		}
		if !continued {
			found = append(found, directive{line: number, prefix: prefix, unseenAfter: unseenAfter})
		}
		d := &found[len(found)-1]
		if prefix != d.prefix {
			p.refuse(number, "this line continues a %s directive; start it with %s too", d.prefix, d.prefix)
		}
		if strings.TrimRight(d.text, blanks) != d.text {
			text = strings.TrimLeft(text, blanks)
		}
		text, continued = strings.CutSuffix(text, `\`)
		d.lastJoin = len(d.text)
		d.text += text
		d.endsInCR = strings.HasSuffix(strings.TrimSuffix(raw, "\n"), "\r")
		if unseenAfter == 0 && strings.Contains(text, "%") {
			rewritten = true
		}
	}
	endContinuation()
	for i := range found {
		found[i].rewritten = rewritten
	}
	// Beside our own directives, they make a script that suits two schedulers.
	for _, line := range foreign {
		if len(found) == 0 {
			p.refuse(line, "this asks for a buffer in a way that Slurm takes for a comment; write the directive on a line of its own, as in #DW jobdw capacity=100GiB")
		}
	}
	if p.dos && len(found) > 0 {
		p.warn(1, "the script has DOS line ends, which sbatch refuses; convert it with dos2unix")
	}
	for _, s := range p.strays(body) {
		p.refuse(number+1+s.offset, "Slurm stops reading at the first command, on line %d, and would miss this %s; move it above that line, or switch it off with ##", number+1, s.verb)
	}
	return found
}

// foreignDirective matches a directive inside another scheduler's option, or with the Lua plugin's default prefix.
var foreignDirective = pattern(`^#(?:[ \t]*(?i:flux):|PBS\b|BSUB\b|MSUB\b|COBALT\b).*(?:#DW\b|\bdw=)|^#BB_LUA\b`)

// checkComment refuses a comment that was meant as a directive.
func (p *parser) checkComment(number int, line string) {
	if v := p.intendedVerb(line); v != nil {
		prefix := v.prefix
		if p.Lua {
			prefix = jobPrefix
		}
		p.refuse(number, "Slurm would take this %s for a comment; start the line with %s, in capitals and in column one", v.name, prefix)
	}
	if strings.Contains(line, "\r"+jobPrefix) || strings.Contains(line, "\r"+slurmPrefix) {
		p.refuse(number, "lines end in a bare carriage return, which hides the directives; save the script with Unix line ends")
	}
}

var jobNameOption = pattern(`(?m)^#SBATCH\b.*?[ \t](?:--job-name[= ]|-J ?)(?:"([^"\n]*)"|'([^'\n]*)'|([^\s]+))`)

// JobName returns the name that a script's #SBATCH lines give its job, if any.
func JobName(script []byte) string {
	header, _ := cut(script)
	if match := jobNameOption().FindStringSubmatch(header); match != nil {
		return match[1] + match[2] + match[3]
	}
	return ""
}
