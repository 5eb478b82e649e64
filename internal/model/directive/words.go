package directive

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// A word is a run of text between blanks, with its quotes removed.
type word struct {
	text string
	// literal means that single quotes switched off variables and wildcards.
	literal bool
}

// split divides a line into words. It also returns where the line's comment
// starts, or the line's length if it has none.
func split(line string) (words []word, comment int, err error) {
	for i := 0; i < len(line); {
		switch {
		case isBlank(line[i]):
			i++
		case line[i] == '#':
			return words, i, nil
		default:
			w, length, err := firstWord(line[i:])
			if err != nil {
				return nil, 0, err
			}
			words = append(words, w)
			i += length
		}
	}
	return words, len(line), nil
}

func firstWord(line string) (w word, length int, err error) {
	var text []byte
	var open byte
	i := 0
	for ; i < len(line) && (open != 0 || !isBlank(line[i])); i++ {
		if line[i] >= utf8.RuneSelf {
			if err := checkVisible(line, i, open); err != nil {
				return word{}, 0, err
			}
		}
		switch c := line[i]; {
		case c < ' ' && c != '\t' || c == 0x7f:
			return word{}, 0, fmt.Errorf("the line holds the control character %q; remove it", c)
		case c == open:
			open = 0
		case open == 0 && (c == '"' || c == '\''):
			open = c
			w.literal = w.literal || c == '\''
		case c == '\\' && open == 0 && strings.TrimLeft(line[i+1:], blanks) == "":
			return word{}, 0, errors.New(`a \ continues a directive only as the line's last character; remove it, or the blanks after it`)
		case c == '\\' && open != '\'' && i+1 < len(line) && strings.IndexByte(`$"' \`, line[i+1]) >= 0:
			i++
			text = append(text, line[i])
		default:
			text = append(text, c)
		}
	}
	if open != 0 {
		return word{}, 0, fmt.Errorf(`the quote %c is never closed; close it, or write \%c for the character itself`, open, open)
	}
	w.text = string(text)
	return w, i, nil
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isIdentifierByte(c byte) bool {
	return c == '_' || isDigit(c) || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

// identifier returns the letters, digits and underscores that text starts with.
func identifier(text string) string {
	end := 0
	for end < len(text) && isIdentifierByte(text[end]) {
		end++
	}
	return text[:end]
}

// pattern compiles an expression at its first use, because slurmctld stands still while dacctl starts.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
