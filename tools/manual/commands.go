package main

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
)

const generatedNote = "<!-- Written by go run ./tools/manual. Edit the code's own text instead. -->\n"

func commandsPage() []byte {
	page := bytes.NewBufferString(generatedNote + `# Commands

This is what ` + "`--help`" + ` and the man pages say. [Output](output.md) has the exit statuses and the JSON, and
[Connecting Slurm](../admin/slurm.md#the-calls) the calls that Slurm makes.
`)
	for _, program := range programs() {
		page.WriteString("\n| Command | Does |\n|---|---|\n")
		for _, cmd := range program.Commands() {
			fmt.Fprintf(page, "| [`%s`](#%s) | %s |\n", cmd.CommandPath(), strings.ReplaceAll(cmd.CommandPath(), " ", "-"), cmd.Short)
		}
	}
	for _, program := range programs() {
		for _, cmd := range withDescendants(program) {
			level := "###"
			if cmd == program {
				level = "##"
			}
			fmt.Fprintf(page, "\n%s %s\n\n```text\n%s\n\n%s\n", level, cmd.CommandPath(), cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short+"."))
			if flags := cmd.LocalFlags().FlagUsages(); flags != "" {
				fmt.Fprint(page, "\nFlags:\n", flags)
			}
			if cmd.Example != "" {
				fmt.Fprintf(page, "\nExamples:\n%s\n", cmd.Example)
			}
			page.WriteString("```\n")
		}
	}
	return page.Bytes()
}
