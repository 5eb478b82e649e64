package directive

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// isInvisible is true of the characters beyond ASCII that look like a blank, or like nothing.
// They come with text that is pasted from a web page, a chat or a word processor.
func isInvisible(r rune) bool {
	const brailleBlank = '\u2800'
	return r >= utf8.RuneSelf && (r == brailleBlank || unicode.In(r, unicode.Z, unicode.Cc, unicode.Cf, unicode.Other_Default_Ignorable_Code_Point))
}

// trimIndent drops the blanks, visible or not, that a line starts with.
func trimIndent(line string) string {
	return strings.TrimLeftFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || isInvisible(r) })
}

// checkVisible judges the character at line[i], inside the quote open if that is not 0. Real names have
// such characters too, so single quotes allow them anywhere, and double quotes in the middle of a name.
func checkVisible(line string, i int, open byte) error {
	r, size := utf8.DecodeRuneInString(line[i:])
	atEdge := func(j int) bool { return j < 0 || j >= len(line) || strings.IndexByte(`/"`+blanks, line[j]) >= 0 }
	// In Latin-1 a no-break space is one byte. After an ASCII character it is no part of a longer one.
	if line[i] == 0xa0 && size == 1 && atEdge(i+1) && (i == 0 || line[i-1] < utf8.RuneSelf) {
		r = '\u00a0'
	}
	if !isInvisible(r) || open == '\'' {
		return nil
	}
	if rest := strings.TrimLeftFunc(line[i:], isInvisible); open == '"' && size > 1 && !atEdge(i-1) && !atEdge(len(line)-len(rest)) {
		return nil
	}
	what := "the invisible character"
	if r == '\u00a0' || r == '\u202f' || r == '\u2007' {
		what = "the no-break space"
	}
	return fmt.Errorf("the line holds %s %U after %s; delete it or type a plain space, or put the path in single quotes if its name really has one",
		what, r, quote(line[max(0, i-maxQuotedBytes):i]))
}
