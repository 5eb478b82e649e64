// Package safetext keeps users' text from steering a terminal or a log.
package safetext

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Escape makes text fit for one line: whatever could
// move the cursor, reorder the line or fail to decode is spelled as Go would.
func Escape(text string) string {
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

// EscapeLines escapes each line, and puts a break of the caller's between them.
func EscapeLines(text, lineBreak string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, lineBreak)
}
