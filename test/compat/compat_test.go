// Package compat_test fails when the user's manual loses something that the last release's showed:
// a command, a flag, a setting, a call, or a field or its type. Nothing else is promised.
package compat_test

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

const (
	promises = "testdata/released.json"
	root     = "../.."
)

var release = flag.String("release", "", "write "+promises+" from the manual of the source tree in this `directory`")

func TestNoPromiseIsBroken(t *testing.T) {
	if *release != "" {
		text, err := json.MarshalIndent(readManual(t, *release), "", "\t")
		must(t, err)
		must(t, os.WriteFile(promises, append(text, '\n'), 0o644))
	}
	for _, promise := range broken(released(t), readManual(t, root)) {
		t.Errorf("the manual no longer has: %s", promise)
	}
}

func TestEachKindOfBreakIsFound(t *testing.T) {
	for want, change := range map[string]func(*manual){
		"command dacctl ls --all": func(m *manual) {
			m.Names = slices.DeleteFunc(m.Names, func(name string) bool { return name == "command dacctl ls --all" })
		},
		"calls.Grow request: [GrowRequest]": func(m *manual) { delete(m.Types[calls], "Grow request") },
		"User.uid: integer":                 func(m *manual) { m.Types["User"]["uid"] = "string" },
		"Status.owner: [User]":              func(m *manual) { m.Types["Status"]["owner"] = "list of [User]" },
		// JSON does not show an object's name, so a new one breaks nothing.
		"": func(m *manual) { m.Types["Person"], m.Types["Status"]["owner"] = m.Types["User"], "[Person]" },
	} {
		now := released(t)
		change(&now)
		if got := strings.Join(broken(released(t), now), "; "); got != want {
			t.Errorf("found %q, want %q", got, want)
		}
	}
}

func released(t *testing.T) (m manual) {
	text, err := os.ReadFile(promises)
	must(t, err)
	must(t, json.Unmarshal(text, &m))
	return m
}

func broken(was, now manual) []string {
	c := comparison{was: was, now: now, compared: map[[2]string]bool{}}
	for _, name := range was.Names {
		if !slices.Contains(now.Names, name) {
			c.broken = append(c.broken, name)
		}
	}
	c.compareObjects(calls, calls)
	return c.broken
}

type comparison struct {
	was, now manual
	compared map[[2]string]bool
	broken   []string
}

// compareObjects follows the fields of two objects that stand in the same place.
func (c *comparison) compareObjects(was, now string) {
	if c.compared[[2]string{was, now}] {
		return
	}
	c.compared[[2]string{was, now}] = true
	for _, field := range slices.Sorted(maps.Keys(c.was.Types[was])) {
		wasType := c.was.Types[was][field]
		wasShape, wasObject := split(wasType)
		nowShape, nowObject := split(c.now.Types[now][field])
		switch {
		case wasShape != nowShape:
			c.broken = append(c.broken, was+"."+field+": "+wasType)
		case wasObject != "":
			c.compareObjects(wasObject, nowObject)
		}
	}
}

// split turns "list of [User]" into "list of object" and "User".
func split(spelling string) (shape, object string) {
	shape, object, isObject := strings.Cut(strings.TrimSuffix(spelling, "]"), "[")
	if isObject {
		shape += "object"
	}
	return shape, object
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
