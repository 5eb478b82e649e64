package state_test

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"dataaccelerator/internal/model"
)

// arguments holds the words of a command that have not been read yet. A word that nothing reads is a mistake in the script.
type arguments struct {
	t     failer
	words []string
}

var wordPattern = regexp.MustCompile(`(?:[^\s"]|"[^"]*")+`)

func parseArguments(t failer, line string) *arguments {
	return &arguments{t: t, words: wordPattern.FindAllString(line, -1)}
}

func (a *arguments) word() string {
	if len(a.words) == 0 {
		a.t.Fatalf("the command needs another word")
	}
	word := a.words[0]
	a.words = a.words[1:]
	return word
}

func (a *arguments) end() {
	if len(a.words) > 0 {
		a.t.Fatalf("the command does not take %q", a.words)
	}
}

func (a *arguments) rest() []string {
	words := a.words
	a.words = nil
	return words
}

func (a *arguments) flag(name string) bool {
	i := slices.Index(a.words, name)
	if i >= 0 {
		a.words = slices.Delete(a.words, i, i+1)
	}
	return i >= 0
}

// text reads KEY=VALUE or KEY="SOME WORDS".
func (a *arguments) text(key, otherwise string) string {
	for i, word := range a.words {
		if value, found := strings.CutPrefix(word, key+"="); found {
			a.words = slices.Delete(a.words, i, i+1)
			return strings.Trim(value, `"`)
		}
	}
	return otherwise
}

// path reads KEY=PATH, or KEY alone for the usual path. Without either it is empty.
func (a *arguments) path(key, usual string) string {
	if a.flag(key) {
		return usual
	}
	return a.text(key, "")
}

func (a *arguments) number(key string, otherwise int) int {
	return parsed(a, a.text(key, ""), otherwise, strconv.Atoi)
}

func (a *arguments) size(key string, otherwise model.Size) model.Size {
	return parsed(a, a.text(key, ""), otherwise, model.ParseSize)
}

func (a *arguments) duration(key string, otherwise time.Duration) time.Duration {
	return parsed(a, a.text(key, ""), otherwise, model.ParseDuration)
}

func (a *arguments) parseDuration(text string) time.Duration {
	return parsed(a, text, 0, model.ParseDuration)
}

func parsed[Value any](a *arguments, text string, otherwise Value, parse func(string) (Value, error)) Value {
	if text == "" {
		return otherwise
	}
	value, err := parse(text)
	if err != nil {
		a.t.Fatalf("%v", err)
	}
	return value
}
