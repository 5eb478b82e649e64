package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"dataaccelerator/internal/base/setting"
	"dataaccelerator/internal/base/text"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A document is a parsed file, and the mistakes found in it so far. A place in
// it is a path of keys, each after a dot: ".pool.0.grain".
type document struct {
	path     string
	top      map[string]any
	lines    map[string]int
	mistakes []mistake
}

type mistake struct {
	line int
	text string
}

func parseDocument(path string, saved []byte) (*document, error) {
	source := text.Decode(saved)
	if bytes.IndexByte(source, 0) >= 0 {
		return nil, fmt.Errorf("%s is not plain text; save it as UTF-8", path)
	}
	d := &document{path: path, lines: map[string]int{}}
	if err := toml.Unmarshal(source, &d.top); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			path += ":" + strconv.Itoa(line)
			if lines := bytes.Split(source, []byte("\n")); line <= len(lines) && bytes.Contains(lines[line-1], []byte("\u00a0")) {
				return nil, fmt.Errorf("%s: the line has a no-break space, as from a web page; type plain spaces there", path)
			}
		}
		return nil, fmt.Errorf(`%s: %s; write each key once, as key = "value" with straight quotes, in UTF-8`,
			path, strings.TrimPrefix(err.Error(), "toml: "))
	}
	d.findLines(source)
	return d, nil
}

// findLines notes where each place first appears, because the decoded values have no line numbers.
func (d *document) findLines(source []byte) {
	var parser unstable.Parser
	parser.Reset(source)
	table := ""
	seen := map[string]int{}
	line := 1
	counted := uint32(0)
	for parser.NextExpression() {
		expression := parser.Expression()
		place := ""
		if expression.Kind == unstable.KeyValue {
			place = table
		}
		for key := expression.Key(); key.Next(); {
			offset := max(counted, key.Node().Raw.Offset)
			line += bytes.Count(source[counted:offset], []byte("\n"))
			counted = offset
			place += "." + string(key.Node().Data)
			if len(place) <= maxPlaceBytes {
				d.lines[place] = cmp.Or(d.lines[place], line)
			} else {
				place = place[:maxPlaceBytes]
			}
		}
		if expression.Kind == unstable.ArrayTable {
			seen[place]++
			place += "." + strconv.Itoa(seen[place]-1)
			d.lines[place] = line
		}
		if expression.Kind != unstable.KeyValue {
			table = place
		}
	}
}

// maxPlaceBytes is far longer than the place of any setting. It bounds the memory that a hostile file can take.
const maxPlaceBytes = 200

// refuse records a mistake on the line of a place. A key that is missing, or in an inline table, gets its table's line.
func (d *document) refuse(place, format string, args ...any) {
	for place != "" && d.lines[place] == 0 {
		place = place[:strings.LastIndex(place, ".")]
	}
	d.mistakes = append(d.mistakes, mistake{max(d.lines[place], 1), fmt.Sprintf(format, args...)})
}

// take passes each of a table's values to its reader, and reports whether all were good.
func (d *document) take(place, title string, table map[string]any, known setting.Keys) bool {
	before := len(d.mistakes)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if set := known[key]; set == nil {
			d.refuse(place+"."+key, "%.60q is no setting %s; use one of %s",
				key, title, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		} else if err := set(table[key]); err != nil {
			d.refuse(place+"."+key, "%s: %v", key, err)
		}
	}
	return len(d.mistakes) == before
}

// table returns the reader for a table at the top of the file.
func (d *document) table(name string, known setting.Keys) setting.Reader {
	return func(value any) error {
		table, ok := value.(map[string]any)
		if !ok {
			return fmt.Errorf("this is one table; start it with the line [%s]", name)
		}
		d.take("."+name, "under ["+name+"]", table, known)
		return nil
	}
}

func (d *document) err() error {
	const shown = 20
	slices.SortStableFunc(d.mistakes, func(a, b mistake) int { return a.line - b.line })
	var all []error
	for _, m := range d.mistakes[:min(len(d.mistakes), shown)] {
		all = append(all, fmt.Errorf("%s:%d: %s", d.path, m.line, m.text))
	}
	return errors.Join(all...)
}
