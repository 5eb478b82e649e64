package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/api"
)

// noteWidth keeps a row of ls readable; show has the whole reason.
const noteWidth = 80

func newListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List buffers",
		Long:  "List the buffers that hold or await space, oldest first. Root sees every user's.",
		Example: `  dacctl ls
  dacctl ls --all --json`,
		Args: operands(),
	}
	all := cmd.Flags().BoolP("all", "a", false, "include released buffers")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d, err := findDaemon()
		if err != nil {
			return err
		}
		var list api.ListResponse
		if !d.neverUsed() {
			if list, err = call(cmd.Context(), d, api.List, api.ListRequest{All: *all}); err != nil {
				return err
			}
		}
		if *asJSON {
			list.Buffers = append([]api.Status{}, list.Buffers...) // [] rather than null
			return printJSON(cmd.OutOrStdout(), list)
		}
		return listTable(list.Buffers).print(cmd.OutOrStdout())
	}
	return cmd
}

func listTable(buffers []api.Status) *table {
	namesakes := map[string]int{}
	for _, b := range buffers {
		namesakes[b.Name]++
	}
	t := &table{{"NAME", "KIND", "OWNER", "POOL", "CAPACITY", "PHASE", "CREATED", "NOTE"}}
	for _, b := range buffers {
		name, note := b.Name, b.Reason
		if namesakes[name] > 1 {
			name = b.UniqueName
		}
		if isHeld(b) {
			note = "until " + localTime(b.HeldUntil) + ": " + note
		}
		if runes := []rune(note); len(runes) > noteWidth {
			note = string(runes[:noteWidth-3]) + "..."
		}
		t.add(name, kind(b), userName(b.Owner), b.Pool, b.Capacity.String(), string(b.Phase), localTime(b.Created), cmp.Or(note, "-"))
	}
	return t
}

func kind(b api.Status) string {
	if b.Persistent {
		return "persistent"
	}
	return "job"
}
