package directive

import (
	"fmt"
	"iter"
	"strings"

	"dataaccelerator/internal/base/text"
	"dataaccelerator/internal/model"
)

// maxListLineBytes holds two paths in which every byte is escaped, and a comment.
const maxListLineBytes = 5 * MaxPathBytes

// An Entry is one line of a list file: a file or a directory to copy.
type Entry struct {
	Line    int
	Central string
	Buffer  model.Location
	// Into means that the destination is spelt as a directory, so that a file
	// keeps its name below it.
	Into bool
}

// ParseList yields the entries of a list file, and an error for each bad line.
// Sources come first on a line; out says that they are in the buffer. Slurm
// never sees a list, so a % is literal.
func ParseList(list []byte, out bool, c Context) iter.Seq2[Entry, error] {
	c.Substituted = true
	return func(yield func(Entry, error) bool) {
		if len(list) > MaxListBytes {
			yield(Entry{}, fmt.Errorf("the list is above the limit of %s; name directories in it, or divide it", model.Size(MaxListBytes)))
			return
		}
		lines := string(text.Decode(list))
		if !strings.Contains(lines, "\n") {
			lines = strings.ReplaceAll(lines, "\r", "\n")
		}
		number := 0
		for line := range strings.Lines(lines) {
			number++
			line = strings.TrimLeft(strings.TrimRight(line, "\r\n"), blanks)
			if line == "" || line[0] == '#' {
				continue
			}
			e, err := c.entry(line, out)
			if err != nil {
				e, err = Entry{}, fmt.Errorf("line %d: %w", number, err)
			}
			e.Line = number
			if !yield(e, err) {
				return
			}
		}
	}
}

func (c Context) entry(line string, out bool) (e Entry, err error) {
	if len(line) > maxListLineBytes {
		return e, fmt.Errorf("the line is above the limit of %d bytes; write one source and its destination on each line", maxListLineBytes)
	}
	words, _, err := split(line)
	if err != nil {
		return e, err
	}
	if len(words) != 2 {
		return e, fmt.Errorf("%s is not two paths; write SOURCE DESTINATION, with quotes around a path that has blanks", quote(line))
	}
	central, inBuffer := words[0], words[1]
	if out {
		central, inBuffer = inBuffer, central
	}
	e.Central, err = c.central(central)
	if err != nil {
		return e, err
	}
	e.Into = namesDirectory(words[1].text)
	e.Buffer, err = c.location(inBuffer)
	return e, err
}
