// Package setting reads the values of a decoded settings file into variables.
// Each error says what to write instead. The caller adds the file, the line and the key.
package setting

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Reader checks one key's value, and stores it.
type Reader func(value any) error

// Keys holds the Reader for each key of a table.
type Keys map[string]Reader

// Text reads a string.
func Text[T any](into *T, example string, parse func(string) (T, error)) Reader {
	return func(value any) (err error) {
		text, ok := value.(string)
		text = strings.TrimSpace(text)
		if !ok || text == "" {
			return fmt.Errorf("give text in quotes, such as %q", example)
		}
		*into, err = parse(text)
		return err
	}
}

// List reads a list of strings, and drops repeats.
func List[T comparable](into *[]T, example string, parse func(string) (T, error)) Reader {
	const longest = 1000
	return func(value any) error {
		elements, _ := value.([]any)
		if len(elements) == 0 || len(elements) > longest {
			return fmt.Errorf("give a list of 1 to %d entries, such as [%q]", longest, example)
		}
		for _, element := range elements {
			var parsed T
			if err := Text(&parsed, example, parse)(element); err != nil {
				return err
			}
			if !slices.Contains(*into, parsed) {
				*into = append(*into, parsed)
			}
		}
		return nil
	}
}

// Count reads a whole number from 1 to most, with or without quotes.
func Count(into *int, example, most int) Reader { return Number(into, example, 1, most) }

// Number is Count with another lower limit.
func Number(into *int, example, least, most int) Reader {
	return func(value any) (err error) {
		*into, err = strconv.Atoi(strings.TrimSpace(fmt.Sprint(value)))
		if err != nil || *into < least || *into > most {
			return fmt.Errorf("give a whole number from %d to %d, such as %d", least, most, example)
		}
		return nil
	}
}

// Bool reads true or false, with or without quotes.
func Bool(into *bool) Reader {
	return func(value any) error {
		word, err := OneOf("true", "false")(strings.TrimSpace(fmt.Sprint(value)))
		*into = word == "true"
		return err
	}
}

// Either reads one of two words, and stores whether it was the second.
func Either(into *bool, usual, other string) Reader {
	return Text(into, other, func(text string) (bool, error) {
		word, err := OneOf(usual, other)(text)
		return word == other, err
	})
}

// OneOf returns a parser that accepts the choices, in upper or lower case.
func OneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("%q is not known; use one of %q", text, choices)
	}
}
