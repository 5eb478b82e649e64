package compat_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A manual is what the reference pages show. Other tests hold those pages to the code.
type manual struct {
	// Names holds each command, flag and setting.
	Names []string `json:"names"`
	// Types holds the fields of each of the API's objects, and under calls the request and response of each call.
	Types map[string]map[string]string `json:"types"`
}

const calls = "calls"

var (
	flagLine = regexp.MustCompile(`^  (?:(-\w), |    )(--[\w-]+)`)
	tableRow = regexp.MustCompile("^\\| (`[^|]+`) \\| ([^|]*) \\|([^|]*)")
	quoted   = regexp.MustCompile("`([^`]+)`")
	// An object is spelled as a link, which the manual's Types shorten to [Name].
	objectLink = regexp.MustCompile(`(\[\w+\])\([^)]*\)`)
)

func readManual(t *testing.T, root string) manual {
	m := manual{Types: map[string]map[string]string{calls: {}}}
	readPage(t, root, "commands.md", m.addCommand)
	readPage(t, root, "settings.md", m.addSetting)
	readPage(t, root, "api.md", m.addField)
	slices.Sort(m.Names)
	m.Names = slices.Compact(m.Names)
	return m
}

// readPage gives each line to add, with the heading that it stands under.
func readPage(t *testing.T, root, page string, add func(heading, line string)) {
	text, err := os.ReadFile(filepath.Join(root, "docs/reference", page))
	if err != nil {
		t.Fatal(err)
	}
	heading := ""
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "##") {
			heading = strings.Trim(line, "#`[] \n")
		}
		add(heading, line)
	}
}

func (m *manual) addCommand(command, line string) {
	if strings.HasPrefix(command, "dac") {
		m.Names = append(m.Names, "command "+command)
	}
	if match := flagLine.FindStringSubmatch(line); match != nil {
		for _, flag := range match[1:] {
			m.Names = append(m.Names, strings.TrimSpace("command "+command+" "+flag))
		}
	}
}

func (m *manual) addSetting(table, line string) {
	if row := tableRow.FindStringSubmatch(line); row != nil {
		for _, key := range quoted.FindAllStringSubmatch(row[1], -1) {
			m.Names = append(m.Names, "setting "+key[1]+" under "+table)
		}
	}
}

func (m *manual) addField(heading, line string) {
	row := tableRow.FindStringSubmatch(objectLink.ReplaceAllString(line, "$1"))
	if row == nil {
		return
	}
	name := strings.Trim(row[1], "`")
	if heading == "Calls" {
		m.Types[calls][name+" request"] = row[2]
		m.Types[calls][name+" response"] = strings.TrimSpace(row[3])
		return
	}
	if m.Types[heading] == nil {
		m.Types[heading] = map[string]string{}
	}
	m.Types[heading][name] = row[2]
}
