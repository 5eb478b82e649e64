package directive

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"dataaccelerator/internal/model"
)

var yesOrNo = []string{"yes", "no", "true", "false"}

// hints maps each tuning key to its values. Nil allows any.
var hints = map[string][]string{
	"client_cache":       yesOrNo,
	model.InodesHint:     nil,
	model.ServersHint:    nil,
	"max_mds":            yesOrNo,
	model.StrategyHint:   {"bandwidth", model.Interference, "wear"},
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
	if key == model.InodesHint {
		return p.fileCount(line, key, value)
	}
	if key == model.ServersHint {
		if count, err := strconv.ParseUint(value, 10, 16); err != nil || count == 0 {
			p.refuse(line, "%s is not a number of servers; write one such as %s=4", quote(value), key)
		}
		return value
	}
	if choices := hints[key]; choices != nil {
		value = p.choice(line, key, value, choices...)
	}
	if key != model.StrategyHint {
		p.warn(line, "the tuning hint %s is unused", quote(key+"="+value))
	}
	return strings.ToLower(value)
}

var countPattern = pattern(`^([0-9]{1,12})([kmg]?)$`)

// fileCount reads a number such as 500000 or 20M, and returns it in digits.
func (p *parser) fileCount(line int, key, text string) string {
	const most = 1e12
	if parts := countPattern().FindStringSubmatch(strings.ToLower(text)); parts != nil {
		digits, _ := strconv.ParseFloat(parts[1], 64) // the pattern admits only digits
		if count := digits * map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[parts[2]]; count > 0 && count <= most {
			return strconv.FormatInt(int64(count), 10)
		}
	}
	p.refuse(line, "%s is not a number of files from 1 to 1000G; write one such as %s=500000 or %[2]s=20M", quote(text), key)
	return ""
}

func (p *parser) addHint(s *model.Space, key, value string) {
	if s.Hints == nil {
		s.Hints = map[string]string{}
	}
	s.Hints[key] = p.hint(s.Line, key, value)
}
