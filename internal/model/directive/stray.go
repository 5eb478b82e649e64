package directive

import "strings"

// A stray is a directive below the first command.
type stray struct {
	offset int // lines after the first command
	verb   string
}

// strays finds the directives among a script's commands.
func (l Language) strays(body string) []stray {
	return findInCommands(body, func(line string) string {
		if v := l.intendedVerb(line); v != nil {
			return v.name
		}
		return ""
	})
}

// findInCommands returns the lines for which name has a word. Those inside a
// here-document or a quoted string belong to another job, and are left out.
func findInCommands(body string, name func(line string) string) []stray {
	var found []stray
	var shell shellState
	// certain counts the strays outside any text. Text that never ends was
	// misread, perhaps because the script is not shell, and hides nothing.
	certain, offset := 0, 0
	for line := range strings.Lines(body) {
		line = strings.TrimRight(line, "\r\n")
		wasInText := shell.inText()
		if word := name(line); word != "" && len(found) < maxMistakesShown {
			found = append(found, stray{offset, word})
		}
		shell.advance(line)
		if !wasInText {
			certain = len(found)
		} else if !shell.inText() {
			found = found[:certain]
		}
		offset++
	}
	return found
}

// shellState follows just enough of the shell's syntax to tell text from code.
type shellState struct {
	quote byte
	// delimiters end the open here-documents, in order.
	delimiters []string
}

const maxOpenDocuments = 16

func (s *shellState) inText() bool { return s.quote != 0 || len(s.delimiters) > 0 }

func (s *shellState) advance(line string) {
	if len(s.delimiters) > 0 {
		if strings.TrimLeft(line, "\t") == s.delimiters[0] {
			s.delimiters = s.delimiters[1:]
		}
		return
	}
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && s.quote != '\'':
			i++
		case s.quote != 0:
			if c == s.quote {
				s.quote = 0
			}
		case c == '\'' || c == '"':
			s.quote = c
		case c == '#' && (i == 0 || isBlank(line[i-1])):
			return
		case strings.HasPrefix(line[i:], "<<<"):
			i += 2
		case strings.HasPrefix(line[i:], "<<") && len(s.delimiters) < maxOpenDocuments:
			i++
			if d := delimiter(line[i+1:]); d != "" {
				s.delimiters = append(s.delimiters, d)
			}
		}
	}
}

// delimiter reads the word after <<. A number is taken for an arithmetic shift.
func delimiter(text string) string {
	text = strings.TrimLeft(strings.TrimPrefix(text, "-"), blanks)
	if text == "" || isDigit(text[0]) {
		return ""
	}
	if text[0] == '\'' || text[0] == '"' {
		word, _, _ := strings.Cut(text[1:], text[:1])
		return word
	}
	if end := strings.IndexAny(text, blanks+";&|<>()"); end >= 0 {
		text = text[:end]
	}
	return strings.TrimPrefix(text, `\`)
}
