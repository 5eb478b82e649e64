package directive

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	maxMistakesShown = 20
	maxQuotedBytes   = 200
)

// mistakes collects errors, so that one submission shows them all.
type mistakes struct {
	shown []mistake
	count int
}

type mistake struct {
	line int
	text string
}

func (m *mistakes) refuse(line int, format string, args ...any) {
	m.count++
	if m.count <= maxMistakesShown {
		m.shown = append(m.shown, mistake{line, fmt.Sprintf(format, args...)})
	}
}

func (m *mistakes) err() error {
	if m.count == 0 {
		return nil
	}
	slices.SortStableFunc(m.shown, func(a, b mistake) int { return a.line - b.line })
	var lines []string
	for _, s := range m.shown {
		lines = append(lines, fmt.Sprintf("line %d: %s", s.line, s.text))
	}
	if more := m.count - len(m.shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more mistakes", more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

// quote makes a user's text short and harmless to a terminal.
func quote(text string) string {
	if len(text) > maxQuotedBytes {
		return strconv.Quote(text[:maxQuotedBytes]) + "..."
	}
	return strconv.Quote(text)
}

// suggest offers the choice that a typo is nearest to, or else all of them.
func suggest(typo string, choices []string) string {
	best, bestDistance := "", min(3, len(typo)/2+1)
	if len(typo) <= MaxNameBytes {
		for _, choice := range choices {
			if d := editDistance(strings.ToLower(typo), choice); d < bestDistance {
				best, bestDistance = choice, d
			}
		}
	}
	if best != "" {
		return "did you mean " + best + "?"
	}
	return "choose from " + strings.Join(choices, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
