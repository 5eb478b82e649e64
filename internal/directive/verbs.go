package directive

import (
	"slices"
	"strings"

	"dataaccelerator/internal/buffer"
)

// A verb is one kind of directive.
type verb struct {
	name   string
	prefix string
	keys   []string
	// hints means that the tuning keys are allowed too.
	hints bool
	// bareWords is how many words without a key may follow.
	bareWords int
	// slurmActs means that Slurm reads the line too, and slurmKeys from it.
	slurmActs bool
	slurmKeys []string
	read      func(*parser, arguments)
}

var stageKeys = []string{"source", "destination", "type", "verify"}

var verbs = []verb{
	{
		name: "jobdw", prefix: jobPrefix, read: (*parser).readJob,
		keys: []string{"capacity", "access_mode", "type", "pool", "pfs", "block_size"}, hints: true,
		slurmActs: true, slurmKeys: []string{"capacity", "pool"},
	},
	{name: "stage_in", prefix: jobPrefix, read: (*parser).readStageIn, keys: stageKeys},
	{name: "stage_out", prefix: jobPrefix, read: (*parser).readStageOut, keys: stageKeys},
	{name: "checkpoint", prefix: jobPrefix, read: (*parser).readCheckpoint, keys: []string{"source", "destination", "keep", "marker"}},
	{name: "journal", prefix: jobPrefix, read: (*parser).readJournal, keys: []string{"source", "destination", "interval"}},
	{
		name: "persistentdw", prefix: jobPrefix, read: (*parser).readAttach,
		keys:      []string{"name", "client_cache"},
		slurmActs: true, slurmKeys: []string{"name"},
	},
	{
		name: "swap", prefix: jobPrefix, read: (*parser).readSwap,
		keys: []string{"pool"}, bareWords: 1,
		slurmActs: true, slurmKeys: []string{"pool"},
	},
	{
		name: "create_persistent", prefix: slurmPrefix, read: (*parser).readCreate,
		keys: []string{"name", "capacity", "access_mode", "type", "pool", "expires"}, hints: true,
		slurmActs: true, slurmKeys: []string{"name", "capacity", "pool"},
	},
	{
		name: "destroy_persistent", prefix: slurmPrefix, read: (*parser).readDestroy,
		keys: []string{"name"}, bareWords: 1,
		slurmActs: true, slurmKeys: []string{"name"},
	},
}

var keyAliases = map[string]string{"access": "access_mode"}

func findVerb(name string) *verb {
	for i := range verbs {
		if strings.EqualFold(verbs[i].name, name) {
			return &verbs[i]
		}
	}
	return nil
}

func verbNames() []string {
	var names []string
	for _, v := range verbs {
		names = append(names, v.name)
	}
	return names
}

// arguments are the words after a verb.
type arguments struct {
	line int
	verb string
	// values has a key even if its value was refused, so that it is not also missed.
	values map[string]word
	bare   []string
}

func (p *parser) arguments(d directive, v *verb, words []word) arguments {
	a := arguments{line: d.line, verb: v.name, values: map[string]word{}}
	known := v.keys
	if v.hints {
		known = slices.Concat(known, hintNames())
	}
	previous := ""
	for _, w := range words {
		key, value, keyed := strings.Cut(w.text, "=")
		key = strings.ToLower(key)
		if alias, ok := keyAliases[key]; ok {
			key = alias
		}
		earlier, repeated := a.values[key]
		switch {
		case !keyed && len(a.bare) < v.bareWords:
			a.bare = append(a.bare, w.text)
		case !keyed || key == "":
			p.refuseBareWord(d.line, previous, w.text)
		case v.hints && slices.Contains(unenforcedLimits, key):
			p.refuseLimit(d.line, key)
		case !slices.Contains(known, key):
			p.refuse(d.line, "%s has no key %s; %s", v.name, quote(key), suggest(key, known))
		case repeated && earlier.text != value:
			p.refuse(d.line, "%s= is both %s and %s; keep one", key, quote(earlier.text), quote(value))
		default:
			if value == "" {
				p.refuse(d.line, "%s= is empty; write its value straight after the =, without shell variables", key)
			}
			a.values[key] = word{value, w.literal}
		}
		previous = w.text
	}
	return a
}

func (p *parser) refuseBareWord(line int, previous, text string) {
	number := strings.TrimPrefix(previous, "capacity=")
	if size, err := buffer.ParseSize(number + " " + text); err == nil {
		p.refuse(line, "a blank divides %s from its unit %s, so Slurm would count bytes; write %s", quote(previous), quote(text), strings.TrimSuffix(previous, number)+spell(size))
		return
	}
	p.refuse(line, "unexpected word %s; write key=value with no blank around the =, and put quotes around a path that has blanks", quote(text))
}

// required returns a key's value. It is empty only if the line has been refused.
func (p *parser) required(a arguments, key, example string) word {
	w, ok := a.values[key]
	if !ok {
		p.refuse(a.line, "%s needs %s=; add it, as in %s=%s", a.verb, key, key, example)
	}
	return w
}

// choice returns value in lower case, or nothing if it is not among choices.
func (p *parser) choice(line int, key, value string, choices ...string) string {
	if lower := strings.ToLower(value); value == "" || slices.Contains(choices, lower) {
		return lower
	}
	p.refuse(line, "unknown %s %s; %s", key, quote(value), suggest(value, choices))
	return ""
}

func (p *parser) name(a arguments) string {
	name := p.required(a, "name", "reference_data").text
	if err := CheckName(name); name != "" && err != nil {
		p.refuse(a.line, "%v", err)
	}
	return name
}

func (p *parser) readAttach(a arguments) {
	name := p.name(a)
	if w, ok := a.values["client_cache"]; ok {
		p.hint(a.line, "client_cache", w.text)
	}
	if name != "" && !slices.ContainsFunc(p.request.Attach, func(other buffer.Attachment) bool { return other.Name == name }) {
		p.request.Attach = append(p.request.Attach, buffer.Attachment{Line: a.line, Name: name})
	}
}

func (p *parser) readDestroy(a arguments) {
	d := buffer.Destruction{Line: a.line, Name: p.name(a)}
	for _, text := range a.bare {
		d.Hurry = p.choice(a.line, "word", text, "hurry") != ""
	}
	p.request.Destroy = append(p.request.Destroy, d)
}

func (p *parser) readSwap(a arguments) {
	if other := p.request.Swap; other != nil {
		p.refuse(a.line, "line %d has asked for swap already; keep one", other.Line)
		return
	}
	if len(a.bare) == 0 {
		p.refuse(a.line, "swap needs a size for each node, as in #DW swap 16GiB")
		return
	}
	text := a.bare[0]
	if text != "" && isDigit(text[len(text)-1]) {
		text += "GiB"
	}
	p.request.Swap = &buffer.Swap{Line: a.line, PerNode: p.size(a.line, "swap", text), Pool: a.values["pool"].text}
}
