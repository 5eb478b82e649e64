package slurm

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/user"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"dataaccelerator/internal/api"
)

const statusHelp = `Usage: scontrol show bbstat [pools] [sessions] [instances] [all] [json]

  pools      each pool's size and free space (the default)
  sessions   the jobs and persistent buffers that have space, and their owners
  instances  the size and pool of each
  all        all three tables
  json       the same facts as JSON

For your own buffers' state and copies, run: dacctl ls
`

var statusTables = map[string]func(io.Writer, api.View){
	"pools":     poolTable,
	"sessions":  sessionTable,
	"instances": instanceTable,
}

// Status prints the tables for "scontrol show bbstat WORDS" and returns the
// exit status. Any user can ask and Slurm does not say who did, so the tables
// hold only what "scontrol show burst" tells everybody.
func Status(ctx context.Context, words []string, out io.Writer) int {
	return tool{socket: api.Socket(), limits: defaultLimits, out: out}.status(ctx, words)
}

func (t tool) status(ctx context.Context, words []string) int {
	var tables []string
	asJSON := false
	for _, word := range words {
		switch name := strings.ToLower(strings.TrimPrefix(word, "--")); {
		case statusTables[name] != nil:
			if !slices.Contains(tables, name) {
				tables = append(tables, name)
			}
		case name == "all" || name == "most":
			tables = []string{"pools", "sessions", "instances"}
		case name == "json":
			asJSON = true
		default:
			if name != "help" {
				fmt.Fprintf(t.out, "There is no table %.40q.\n", word)
			}
			fmt.Fprint(t.out, statusHelp)
			return exitDone // scontrol hides the output of a failure
		}
	}
	if len(tables) == 0 {
		tables = []string{"pools"}
	}

	v, saved, err := t.view(ctx)
	if err == nil && asJSON {
		err = printStatusJSON(t.out, v, saved)
	} else if err == nil {
		err = printStatusTables(t.out, v, saved, tables)
	}
	if err != nil {
		t.explain("status", err)
		return exitFailed
	}
	return exitDone
}

func printStatusJSON(out io.Writer, v api.View, saved bool) error {
	return json.NewEncoder(out).Encode(map[string]any{
		"pools": orEmpty(v.Pools), "sessions": orEmpty(v.Sessions), "from_saved_copy": saved,
	})
}

func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

func printStatusTables(out io.Writer, v api.View, saved bool, tables []string) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, name := range tables {
		if i > 0 {
			fmt.Fprintln(w)
		}
		statusTables[name](w, v)
	}
	if saved {
		fmt.Fprintln(w, "\ndacd does not answer; this is the state that it last saved.")
	}
	return w.Flush()
}

func poolTable(w io.Writer, v api.View) {
	fmt.Fprintln(w, "pool\tunits\tquantity\tfree\tgran")
	for _, p := range v.Pools {
		fmt.Fprintf(w, "%s\tbytes\t%s\t%s\t%s\n", printable(p.Name), p.Total, p.Free, p.Grain)
	}
}

func sessionTable(w io.Writer, v api.View) {
	fmt.Fprintln(w, "sess\ttoken\tkind\towner\tcreated")
	owners := map[uint32]string{}
	for _, s := range v.Sessions {
		if owners[s.Owner] == "" {
			owners[s.Owner] = userName(s.Owner)
		}
		kind := "persistent"
		if isJobID(s.Token) {
			kind = "job"
		}
		created := time.Unix(s.Created, 0).Format("2006-01-02T15:04:05")
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", s.ID, printable(s.Token), kind, owners[s.Owner], created)
	}
}

func instanceTable(w io.Writer, v api.View) {
	fmt.Fprintln(w, "inst\tsess\tbytes\tpool\tlabel")
	for _, s := range v.Sessions {
		if s.Capacity > 0 {
			fmt.Fprintf(w, "%d\t%d\t%s\t%s\t%s\n", s.ID, s.ID, s.Capacity, printable(s.Pool), printable(s.Token))
		}
	}
}

func userName(uid uint32) string {
	id := fmt.Sprint(uid)
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return id
}
