package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

const product = "Data Accelerator"

// installed returns the man pages and completions, by their paths under share.
func installed(version string) (pages, error) {
	all, source := pages{}, strings.TrimSpace(product+" "+version)
	err := errors.Join(
		all.addDocument("docs/reference/settings.md", "dacd.toml", 5, "the settings of dacd", source),
		all.addDocument("docs/reference/directives.md", "dac-directives", 7, "asking for a burst buffer in a job script", source))
	for _, program := range programs() {
		program.DisableAutoGenTag = true
		for _, cmd := range withDescendants(program) {
			var text bytes.Buffer
			cmd.Long = plainText.Replace(cmd.Long)
			err = errors.Join(err, doc.GenMan(cmd, &doc.GenManHeader{Section: "1", Source: source, Manual: product}, &text),
				all.addMan(strings.ReplaceAll(cmd.CommandPath(), " ", "-"), 1, text.Bytes()))
		}
		err = errors.Join(err, all.addCompletions(program))
	}
	return all, err
}

// plainText keeps help from being read as Markdown. Its indented lines are tables.
var plainText = strings.NewReplacer("\n  ", "\n    ", "\n#", "\n\\#")

// link matches one in Markdown, which leads nowhere in a man page.
var link = regexp.MustCompile(`\[((?:[^\[\]` + "`" + `]|` + "`[^`]*`" + `)+)\]\([^)]+\)`)

func (p pages) addDocument(path, name string, section int, summary, source string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	_, body, _ := strings.Cut(table.ReplaceAllStringFunc(link.ReplaceAllString(string(text), "$1"), asList), "\n")
	head := fmt.Sprintf("%% %q %d \"\" %q %q\n\n# NAME\n%s - %s\n\n# DESCRIPTION\n", strings.ToUpper(name), section, source, product, name, summary)
	return p.addMan(name, section, md2man.Render([]byte(head+body)))
}

var table = regexp.MustCompile(`(?m)(^\|.*\|\n)+`)

// asList gives each of a table's rows a paragraph, since the tables are wider than a terminal.
func asList(table string) string {
	cells := func(row string) []string { return strings.Split(strings.Trim(row, "| "), " | ") }
	rows := strings.Split(strings.TrimSpace(table), "\n")
	var list strings.Builder
	for _, row := range rows[2:] {
		titles, cells := cells(rows[0]), cells(row)
		fmt.Fprintf(&list, "%s\n:", cells[0])
		for i, cell := range cells[1:] {
			if len(titles) > 2 {
				cell = titles[i+1] + ": " + cell
			}
			fmt.Fprintf(&list, " %s.", cell)
		}
		list.WriteString("\n\n")
	}
	return list.String()
}

func (p pages) addMan(name string, section int, text []byte) error {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(text)
	err = errors.Join(err, w.Close())
	p[fmt.Sprintf("man/man%d/%s.%[1]d.gz", section, name)] = packed.Bytes()
	return err
}

func (p pages) addCompletions(program *cobra.Command) error {
	var bash, zsh, fish bytes.Buffer
	err := errors.Join(program.GenBashCompletionV2(&bash, true), program.GenZshCompletion(&zsh), program.GenFishCompletion(&fish, true))
	p["bash-completion/completions/"+program.Name()] = bash.Bytes()
	p["fish/vendor_completions.d/"+program.Name()+".fish"] = fish.Bytes()
	p["zsh/site-functions/_"+program.Name()] = zsh.Bytes()
	return err
}
