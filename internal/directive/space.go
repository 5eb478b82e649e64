package directive

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"dataaccelerator/internal/buffer"
)

var yesOrNo = []string{"yes", "no", "true", "false"}

// hints maps each tuning key to its values. Nil allows any.
var hints = map[string][]string{
	"client_cache":       yesOrNo,
	buffer.InodesHint:    nil,
	buffer.ServersHint:   nil,
	"max_mds":            yesOrNo,
	buffer.StrategyHint:  {"bandwidth", buffer.Interference, "wear"},
	"modified_threshold": nil,
	"read_ahead":         nil,
	"sync_on_close":      yesOrNo,
	"sync_to_pfs":        yesOrNo,
}

// unenforcedLimits are DataWarp's guards against a runaway job. They are not
// hints: whoever writes one relies on it.
var unenforcedLimits = []string{"mfs", "mfc", "write_window_length", "write_window_multiplier"}

func hintNames() []string { return slices.Sorted(maps.Keys(hints)) }

func (p *parser) refuseLimit(line int, key string) {
	p.refuse(line, "no pool enforces the limit %s=; remove it", key)
}

// hint judges a tuning key's value, and returns it in lower case.
func (p *parser) hint(line int, key, value string) string {
	if key == buffer.InodesHint {
		return p.fileCount(line, key, value)
	}
	if key == buffer.ServersHint {
		if count, err := strconv.ParseUint(value, 10, 16); err != nil || count == 0 {
			p.refuse(line, "%s is not a number of servers; write one such as %s=4", quote(value), key)
		}
		return value
	}
	if choices := hints[key]; choices != nil {
		value = p.choice(line, key, value, choices...)
	}
	if key != buffer.StrategyHint {
		p.warn(line, "the tuning hint %s is unused", quote(key+"="+value))
	}
	return strings.ToLower(value)
}

var countPattern = regexp.MustCompile(`^([0-9]{1,12})([kmg]?)$`)

// fileCount reads a number such as 500000 or 20M, and returns it in digits.
func (p *parser) fileCount(line int, key, text string) string {
	const most = 1e12
	if parts := countPattern.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		digits, _ := strconv.ParseFloat(parts[1], 64) // the pattern admits only digits
		if count := digits * map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[parts[2]]; count > 0 && count <= most {
			return strconv.FormatInt(int64(count), 10)
		}
	}
	p.refuse(line, "%s is not a number of files from 1 to 1000G; write one such as %s=500000 or %[2]s=20M", quote(text), key)
	return ""
}

func (p *parser) addHint(s *buffer.Space, key, value string) {
	if s.Hints == nil {
		s.Hints = map[string]string{}
	}
	s.Hints[key] = p.hint(s.Line, key, value)
}

func (p *parser) readJob(a arguments) {
	s, cache := p.space(a)
	switch pfs, given := a.values["pfs"]; {
	case cache && !given:
		p.refuse(a.line, "type=cache needs pfs=; add the central directory that the cache shows")
	case cache && pfs.text != "":
		var err error
		if s.Cached, err = p.central(pfs); err != nil {
			p.refuse(a.line, "pfs= %v", err)
		}
	case given:
		p.warn(a.line, "pfs= is unused without type=cache")
	}
	if cache && s.Has(buffer.Private) {
		p.refuse(a.line, "a cache cannot be private; write access_mode=striped, or type=scratch")
	}
	if cache && s.Has(buffer.Object) {
		p.refuse(a.line, "a cache cannot be a bucket; remove object, or write type=scratch")
	}
	if cache && !s.Has(buffer.Striped) && !s.Has(buffer.LoadBalance) && s.Has(buffer.Block) || s.Has(buffer.Object) && !s.Has(buffer.Striped) {
		s.Modes = append(s.Modes, buffer.Striped)
	}
	if w := a.values["block_size"]; w.text != "" {
		if s.BlockSize = p.size(a.line, "block_size", w.text); !s.Has(buffer.Block) {
			p.refuse(a.line, "block_size= needs a block device; add block to access_mode")
		}
	}
	if !cache && s.Has(buffer.LoadBalance) {
		p.refuse(a.line, "ldbalance is only for type=cache; write access_mode=striped")
	}
	if other := p.request.Job; other != nil {
		p.refuse(a.line, "a job has one jobdw, and line %d is the first; for both kinds of directory write access_mode=striped,private there", other.Line)
		return
	}
	p.request.Job = &s
}

func (p *parser) readCreate(a arguments) {
	name := p.name(a)
	s, cache := p.space(a)
	if cache {
		p.refuse(a.line, "a persistent buffer cannot be a cache; write type=scratch")
	}
	if slices.ContainsFunc(s.Modes, func(m buffer.Mode) bool { return m != buffer.Striped }) {
		p.refuse(a.line, "a persistent buffer cannot be private, ldbalance, block or object; write access=striped")
	}
	if s.Inodes() > 0 {
		p.refuse(a.line, "inodes= is only for jobdw; ask for a larger capacity, which holds more files")
	}
	if s.MaxServers() > 0 {
		p.refuse(a.line, "max_servers= is only for jobdw; remove it")
	}
	if s.WholeDrives() && !p.Lua {
		p.warn(a.line, "Slurm's DataWarp plugin drops %s from create_persistent; use dacctl create --whole-drives in place of sbatch", buffer.StrategyHint)
	}
	p.request.Create = append(p.request.Create, buffer.Creation{Name: name, Space: s, Lifetime: p.lifetime(a)})
}

// lifetime is zero for a buffer that never expires.
func (p *parser) lifetime(a arguments) time.Duration {
	text := a.values["expires"].text
	if text == "" {
		return 0
	}
	lifetime, err := buffer.ParseDuration(text)
	if err != nil {
		p.refuse(a.line, "expires= %v", err)
	} else if lifetime == 0 {
		p.refuse(a.line, "expires= is zero; write a duration such as 7d, or remove it to keep the buffer")
	}
	return lifetime
}

// space reads the keys that jobdw and create_persistent share.
func (p *parser) space(a arguments) (s buffer.Space, cache bool) {
	s = buffer.Space{Line: a.line, Pool: a.values["pool"].text}
	if text := p.required(a, "capacity", "100GiB").text; text != "" {
		s.Capacity = p.size(a.line, "capacity", text)
	}
	if _, given := a.values["pool"]; p.Lua && !given {
		p.refuse(a.line, "Slurm's Lua plugin has no default pool; add pool=, as in pool=%s", defaultPool)
	}
	p.readModes(&s, a.values["access_mode"].text)
	if len(s.Modes) == 0 {
		s.Modes = []buffer.Mode{buffer.Striped}
	}
	for _, key := range hintNames() {
		if w, ok := a.values[key]; ok {
			p.addHint(&s, key, w.text)
		}
	}
	return s, p.choice(a.line, "type", a.values["type"].text, "scratch", "cache") == "cache"
}

func (p *parser) size(line int, key, text string) buffer.Size {
	size, err := buffer.ParseSize(text)
	switch {
	case len(text) > maxQuotedBytes:
		p.refuse(line, "%s %s is not a size; write a number and a unit, such as 100GiB", key, quote(text))
	case err != nil:
		p.refuse(line, "%s %v", key, err)
	case size == 0:
		p.refuse(line, "%s is zero; write a size such as 100GiB", key)
	}
	return size
}

var modeNames = []string{string(buffer.Striped), string(buffer.Private), string(buffer.LoadBalance), string(buffer.Block), string(buffer.Object)}

var firstMode = regexp.MustCompile(`^([^(),]+)(?:\(([^()]*)\))?(?:,|$)`)

// readModes reads a value such as striped(client_cache=yes),private.
func (p *parser) readModes(s *buffer.Space, text string) {
	for rest := text; rest != ""; {
		parts := firstMode.FindStringSubmatch(rest)
		if parts == nil {
			p.refuse(s.Line, "cannot read access_mode %s; write it as in striped,private or striped(client_cache=yes)", quote(text))
			return
		}
		rest = rest[len(parts[0]):]
		mode := buffer.Mode(p.choice(s.Line, "access_mode", parts[1], modeNames...))
		if mode != "" && !s.Has(mode) {
			s.Modes = append(s.Modes, mode)
		}
		if parts[2] != "" {
			for modifier := range strings.SplitSeq(parts[2], ",") {
				p.readModifier(s, modifier)
			}
		}
	}
}

func (p *parser) readModifier(s *buffer.Space, modifier string) {
	key, value, _ := strings.Cut(strings.ToLower(modifier), "=")
	switch _, known := hints[key]; {
	case slices.Contains(unenforcedLimits, key):
		p.refuseLimit(s.Line, key)
	case !known:
		p.refuse(s.Line, "unknown modifier %s; %s", quote(key), suggest(key, hintNames()))
	case value == "":
		p.refuse(s.Line, "the modifier %s has no value; write one, as in client_cache=yes", key)
	default:
		p.addHint(s, key, value)
	}
}
