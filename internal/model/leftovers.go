package model

import "fmt"

// Leftovers are the files that a job wrote in its own buffer, and that nothing saves.
type Leftovers struct {
	Files int64 `json:"files"`
	Bytes Size  `json:"bytes"`
	// Largest names up to MaxLeftovers of them, the largest first.
	Largest []Leftover `json:"largest,omitempty"`
	// Partial means that the buffer held too many files to count them all.
	Partial bool `json:"partial,omitempty"`
}

// A Leftover is one such file.
type Leftover struct {
	Path  string `json:"path"`
	Bytes Size   `json:"bytes"`
}

// MaxLeftovers is small, because most jobs leave some, and history keeps them.
const MaxLeftovers = 20

// String sums them up, as in "3 files, 2MiB".
func (l Leftovers) String() string {
	text := fmt.Sprintf("%s, %s", count(l.Files, "file"), l.Bytes)
	if l.Partial {
		return "at least " + text
	}
	return text
}

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
