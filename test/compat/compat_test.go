// Package compat_test fails when something that programs rely on is removed, renamed or given another type.
package compat_test

import (
	"cmp"
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const promises = "testdata/promises.txt"

var update = flag.Bool("update", false, "add what is new to "+promises)

// A surface is a set of lines, each of which is one promise.
type surface map[string]bool

func (s surface) add(format string, args ...any) { s[fmt.Sprintf(format, args...)] = true }

func TestNoPromiseIsBroken(t *testing.T) {
	now := surface{}
	now.addCalls(t)
	now.addSettings(t)
	for _, program := range []string{"dacctl", "dacd", "daclab"} {
		now.addCommand(t, program)
	}
	all := maps.Clone(now)
	for line := range strings.Lines(read(t, promises)) {
		line = strings.TrimSpace(line)
		if !now[line] {
			t.Errorf("broken: %s", line)
		}
		all[line] = true
		delete(now, line)
	}
	if *update {
		if err := os.WriteFile(promises, []byte(strings.Join(slices.Sorted(maps.Keys(all)), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(now) > 0 {
		t.Errorf("new, so run go test ./test/compat -update: %q", slices.Sorted(maps.Keys(now)))
	}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (s surface) addCalls(t *testing.T) {
	listed := map[string]bool{}
	for _, p := range []any{
		api.GetOverview, api.MeasureLinks,
		api.Grow, api.Share, api.NewToken, api.ListHosts, api.ListDrives, api.Adopt, api.Plan, api.ChangeHost, api.ChangeDrive,
		api.Doctor, api.StartMove, api.AwaitMoves, api.CancelMoves, api.Fsck, api.Audit, api.GetBackup, api.Setup, api.StageIn,
		api.Attach, api.Detach, api.StageOut, api.Teardown, api.Describe, api.Keep, api.CreatePersistent, api.DestroyPersistent,
		api.GetView, api.List, api.Show, api.Retry, api.Rescue, api.Discard, api.Accept, api.GetResults, api.WatchChains,
	} {
		name, call := reflect.ValueOf(p).FieldByName("Name").String(), reflect.ValueOf(p).MethodByName("Call").Type()
		listed[name] = true
		s.add("call %s takes %s and gives %s", name, s.describe(call.In(2)), s.describe(call.Out(0)))
	}
	s.add("link takes %s and gives %s", s.describe(reflect.TypeFor[protocol.Report]()), s.describe(reflect.TypeFor[protocol.Orders]()))
	sources, _ := filepath.Glob(filepath.Join(rig.Root(t), "internal/api/*.go")) // the pattern is sound
	for _, path := range sources {
		for _, match := range regexp.MustCompile(`Procedure\[.*\]\{"(\w+)"\}`).FindAllStringSubmatch(read(t, path), -1) {
			if !listed[match[1]] {
				t.Errorf("add api.%s to this test's list", match[1])
			}
		}
	}
}

// describe spells a type as JSON has it, and adds the fields of its objects.
func (s surface) describe(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return s.describe(t.Elem())
	case t.Implements(reflect.TypeFor[json.Marshaler]()), t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return t.Name()
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return "[]" + s.describe(t.Elem())
	case t.Kind() == reflect.Map:
		return "map of " + s.describe(t.Elem())
	case t.Kind() != reflect.Struct:
		return t.Kind().String()
	}
	if !s["object "+t.Name()] {
		s.add("object %s", t.Name())
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if field.IsExported() && name != "-" && (name != "" || !field.Anonymous) {
				s.add("object %s has %s: %s", t.Name(), cmp.Or(name, field.Name), s.describe(field.Type))
			}
		}
	}
	return t.Name()
}

// addSettings reads the sample, which internal/app/config requires to be whole and to load.
func (s surface) addSettings(t *testing.T) {
	table := ""
	for _, match := range regexp.MustCompile(`(?m)^#?(?:\[+(\w+)\]|(\w+) = )`).FindAllStringSubmatch(read(t, filepath.Join(rig.Root(t), "packaging/dacd.toml")), -1) {
		if match[1] != "" {
			table = match[1] + "."
		} else {
			s.add("setting %s%s", table, match[2])
		}
	}
}

func (s surface) addCommand(t *testing.T, words ...string) {
	help, err := exec.Command(filepath.Join(rig.Binaries(t), words[0]), append(words[1:], "--help")...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", words, err, help)
	}
	name := strings.Join(words, " ")
	s.add("command %s", name)
	for _, match := range regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)`).FindAllStringSubmatch(string(help), -1) {
		for _, flag := range match[1:] {
			if flag != "" && match[2] != "--help" {
				s.add("command %s has %s", name, flag)
			}
		}
	}
	_, list, _ := strings.Cut(string(help), "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		if word := strings.Fields(line)[0]; word != "help" {
			s.addCommand(t, append(slices.Clip(words), word)...)
		}
	}
}
