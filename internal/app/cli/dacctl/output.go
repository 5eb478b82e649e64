package dacctl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"dataaccelerator/internal/base/safetext"
	"dataaccelerator/internal/model"
)

// notef writes one line for the person at the terminal.
func notef(w io.Writer, format string, args ...any) {
	fmt.Fprintf(w, "dacctl: %s\n", escapeLines(fmt.Sprintf(format, args...)))
}

// escapeLines indents after a line break, so that no part of the text can pass for a message of its own.
func escapeLines(text string) string { return safetext.EscapeLines(text, "\n  ") }

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// printJSON also escapes the controls above ASCII, which terminals obey and
// encoding/json lets through.
func printJSON(w io.Writer, value any) error {
	var plain, safe strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}

// A table is rows of cells, which may hold users' text.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// field adds a row for each value that is not empty, and labels the first.
func (t *table) field(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			t.add(label, value)
			label = ""
		}
	}
}

func (t *table) print(w io.Writer) error {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range *t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = safetext.Escape(cell)
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	return aligned.Flush()
}

// localTime spells t for people, and the zero time as nothing.
func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func userName(u model.User) string {
	if u.Name != "" {
		return u.Name
	}
	return fmt.Sprint(u.UID)
}

// cell never leaves a column blank, which would shift the rest for awk.
func cell(text string) string { return cmp.Or(text, "-") }

func sizeCell(s model.Size) string {
	if s == 0 {
		return cell("")
	}
	return s.String()
}

func listCell[T ~string](items []T) string { return cell(join(items, ",")) }

func join[T ~string](items []T, separator string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = string(item)
	}
	return strings.Join(words, separator)
}

// orEmpty makes JSON say [] rather than null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

func gigabytes(rate float64) string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%.3f", rate/1e9), "0"), ".") + " GB/s"
}
