// Package seeded makes property tests repeatable and quick.
package seeded

import (
	"flag"
	"strconv"
	"testing"
)

// Use has rapid make the same runs each time. It leaves alone the flags that the command line has set.
func Use(t testing.TB, checks int) {
	defaults := map[string]string{
		"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.shrinktime": "0s", "rapid.nofailfile": "true",
	}
	flag.Visit(func(f *flag.Flag) { delete(defaults, f.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
}
