package dacctl

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// escape makes users' text safe for one line of a terminal: whatever could
// move the cursor, reorder the line or fail to decode is spelled as Go would.
func escape(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; invalid || !strconv.IsGraphic(r) {
			safe.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			safe.WriteRune(r)
		}
		text = text[size:]
	}
	return safe.String()
}

// escapeLines keeps line breaks, but indents after them so that no part of
// the text can pass for a message of its own.
func escapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return strings.Join(lines, "\n  ")
}
