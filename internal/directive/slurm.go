package directive

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"dataaccelerator/internal/buffer"
)

// compareWithSlurm refuses a line that Slurm reads otherwise than we do. Slurm
// takes the first "key=" anywhere in the line, and ends a value only at a space.
func (p *parser) compareWithSlurm(d directive, v *verb, a arguments) {
	text := d.text
	if d.endsInCR && !p.dos {
		text += "\r"
	}
	if _, given := a.values["capacity"]; p.Lua && !given && strings.Contains(text, "capacity=") {
		p.refuse(d.line, `Slurm's Lua plugin would book the "capacity=" in this line; remove it, or name the path in a list file`)
	}
	for _, key := range v.slurmKeys {
		ours := a.values[key].text
		_, theirs, _ := strings.Cut(text, key+"=")
		theirs, _, _ = strings.Cut(theirs, " ")
		switch {
		case key == "capacity":
			size, _ := buffer.ParseSize(ours) // the line has been accepted
			if booked := slurmSize(theirs); booked != size {
				p.refuse(d.line, "Slurm would read capacity as %s and book %s; write capacity=%s as the first key, with a space after it", quote(theirs), booked, spell(size))
			}
		case ours == theirs:
		case ours == "":
			p.refuse(d.line, "Slurm would take %s from inside a comment or a path; remove it there", quote(key+"="+theirs))
		default:
			p.refuse(d.line, "Slurm would read %s as %s; write %s first, with no quotes and a space after it", key, quote(theirs), quote(key+"="+ours))
		}
	}
}

// slurmSize reads a size as Slurm does: whole digits, and bytes unless all
// that follows is a unit.
func slurmSize(text string) buffer.Size {
	unit := strings.TrimLeft(text, "0123456789")
	digits := strings.TrimSuffix(text, unit)
	if unit == identifier(unit) {
		if size, err := buffer.ParseSize(text); err == nil {
			return size
		}
	}
	size, _ := buffer.ParseSize(digits) // no digits is zero to Slurm too
	return size
}

// spell gives the shortest spelling of size that Slurm reads exactly.
func spell(size buffer.Size) string {
	best := size.Exact()
	for _, unit := range []string{"KB", "MB", "GB", "TB", "PB"} {
		if size == 0 || size%1000 != 0 {
			break
		}
		size /= 1000
		if decimal := fmt.Sprintf("%d%s", int64(size), unit); len(decimal) < len(best) {
			best = decimal
		}
	}
	return best
}

// Symbols are the values of Slurm's % symbols for a job outside an array.
type Symbols struct{ JobID, User, JobName, WorkDir string }

// noArrayTask is what Slurm gives as the task index outside an array.
const noArrayTask = 4294967294

// lookup returns the value of %letter, and whether Slurm knows that symbol.
func (s Symbols) lookup(letter byte) (string, bool) {
	switch letter {
	case '%':
		return "%", true
	case 'j':
		return s.JobID, true
	case 'u':
		return s.User, true
	case 'x':
		return s.JobName, true
	case 'd':
		return s.WorkDir, true
	case 'A':
		return "0", true
	case 'a':
		return strconv.FormatUint(noArrayTask, 10), true
	case 'b':
		return strconv.Itoa(noArrayTask % 10), true
	}
	return "", false
}

// Substitute replaces the % symbols in a script's directives, as Slurm does:
// nothing is quoted, unknown symbols vanish, and \\ stops all replacement.
// Lines keep their numbers, so a line break in a value becomes a control
// character that Parse refuses.
func Substitute(script []byte, s Symbols) []byte {
	header, body := cut(script)
	var out []byte
	stopped := false
	for line := range strings.Lines(header) {
		end := len(strings.TrimRight(line, "\r\n"))
		_, _, isDirective := cutPrefix(line[:end])
		i := 0
		for ; isDirective && !stopped && i < end; i++ {
			stopped = strings.HasPrefix(line[i:], `\\`)
			if line[i] != '%' {
				out = append(out, line[i])
			} else if i+1 < end {
				i++
				value, _ := s.lookup(line[i])
				out = append(out, strings.ReplaceAll(value, "\n", "\v")...)
			}
		}
		out = append(out, line[i:]...)
	}
	return append(out, body...)
}

// checkSymbols refuses a path in which Slurm would drop characters.
func checkSymbols(path string) error {
	for i := 0; i < len(path); i++ {
		if path[i] != '%' {
			continue
		}
		known := false
		if i++; i < len(path) {
			_, known = Symbols{}.lookup(path[i])
		}
		if !known {
			return fmt.Errorf("%s has a %% that Slurm would drop; write %%%% for the character, or use %%j, %%A, %%a, %%b, %%u, %%x or %%d", quote(path))
		}
	}
	return nil
}

var jobNameOption = regexp.MustCompile(`(?m)^#SBATCH\b.*?[ \t](?:--job-name[= ]|-J ?)(?:"([^"\n]*)"|'([^'\n]*)'|([^\s]+))`)

// JobName returns the name that a script's #SBATCH lines give its job, if any.
func JobName(script []byte) string {
	header, _ := cut(script)
	if match := jobNameOption.FindStringSubmatch(header); match != nil {
		return match[1] + match[2] + match[3]
	}
	return ""
}
