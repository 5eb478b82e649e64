package directive

import "strings"

// HasUnknownSymbol reports whether a directive in a script's header has a % that Substitute would drop.
func HasUnknownSymbol(header []byte) bool {
	for line := range strings.Lines(string(header)) {
		isDirective := strings.HasPrefix(line, jobPrefix) || strings.HasPrefix(line, slurmPrefix)
		if isDirective && checkSymbols(line) != nil {
			return true
		}
	}
	return false
}
