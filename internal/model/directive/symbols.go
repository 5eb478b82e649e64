package directive

import (
	"fmt"
	"strconv"
	"strings"
)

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
		isDirective := strings.HasPrefix(line, jobPrefix) || strings.HasPrefix(line, slurmPrefix)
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
		i++
		if i < len(path) {
			_, known = Symbols{}.lookup(path[i])
		}
		if !known {
			return fmt.Errorf("%s has a %% that Slurm would drop; write %%%% for the character, or use %%j, %%A, %%a, %%b, %%u, %%x or %%d", quote(path))
		}
	}
	return nil
}
