// Command manual writes the parts of the manual that follow from the code. Run it at the top of the checkout.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/app/cli/dacctl"
	"dataaccelerator/internal/app/cli/dacd"
	"dataaccelerator/internal/app/cli/daclab"
)

// pages maps paths to their text.
type pages map[string][]byte

func main() {
	share := flag.String("share", "", "write the man pages and completions under `DIR`, in place of the pages in docs/reference")
	version := flag.String("version", "", "the `VERSION` that man pages name")
	flag.Parse()
	if err := run(*share, *version); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func run(share, version string) (err error) {
	var all pages
	if share == "" {
		all, err = reference()
	} else {
		all, err = installed(version)
	}
	if err != nil {
		return err
	}
	for name, text := range all {
		path := filepath.Join(share, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func reference() (pages, error) {
	calls, err := apiPage()
	return pages{"docs/reference/commands.md": commandsPage(), "docs/reference/api.md": calls}, err
}

func programs() []*cobra.Command {
	os.Unsetenv("DACLAB_DIR") // it would become a flag's default
	return []*cobra.Command{dacctl.Command(), dacd.Command(), daclab.Command()}
}

// withDescendants lists a command and all below it.
func withDescendants(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			all = append(all, withDescendants(child)...)
		}
	}
	return all
}
