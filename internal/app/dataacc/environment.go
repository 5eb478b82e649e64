package dataacc

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/go-envparse"

	"dataaccelerator/internal/base/text"
)

// MaxFileBytes is far above any real file's size.
const MaxFileBytes = 32 << 10

// An environment is the variables that have yet to be converted, and the mistakes in the others.
type environment struct {
	values   map[string]string
	mistakes []error
}

// systemdComment is a line that systemd passes over, and a shell would not.
var systemdComment = regexp.MustCompile(`(?m)^[ \t]*;.*$`)

func readEnvironment(saved []byte) (*environment, error) {
	if len(saved) > MaxFileBytes {
		return nil, fmt.Errorf("it is above the limit of %d bytes; name data-acc's file of NAME=value lines", MaxFileBytes)
	}
	source := text.Decode(saved)
	switch {
	case bytes.IndexByte(source, 0) >= 0:
		return nil, errors.New("it is not plain text; save it as UTF-8")
	case bytes.Contains(bytes.TrimSpace(source), []byte("\r")) && !bytes.Contains(source, []byte("\n")):
		return nil, errors.New("lines end in a bare carriage return; save it with Unix line ends")
	}
	values, err := envparse.Parse(bytes.NewReader(systemdComment.ReplaceAll(source, nil)))
	if err != nil {
		return nil, fmt.Errorf("%w; write each line as NAME=value", err)
	}
	return &environment{values: values}, nil
}

func (e *environment) refuse(format string, args ...any) {
	e.mistakes = append(e.mistakes, fmt.Errorf(format, args...))
}

// text takes the first of the names that is set, or else data-acc's default.
func (e *environment) text(fallback string, names ...string) string {
	found := ""
	for _, name := range names {
		value := e.values[name]
		delete(e.values, name)
		if strings.ContainsAny(value, "$`") || strings.ContainsFunc(value, unicode.IsControl) {
			e.refuse("%s=%.60q is not plain text; write the value in full", name, value)
		} else if found == "" {
			found = value
		}
	}
	if found == "" {
		return fallback
	}
	return found
}

func (e *environment) number(fallback, most int, names ...string) int {
	text := e.text(strconv.Itoa(fallback), names...)
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		e.refuse("%s=%.60q will not do; give a whole number from 1 to %d", strings.Join(names, " or "), text, most)
		return fallback
	}
	return n
}

func (e *environment) yes(fallback bool, name string) bool {
	text := e.text(strconv.FormatBool(fallback), name)
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		e.refuse("%s=%.60q will not do; give true or false", name, text)
	}
	return value
}
