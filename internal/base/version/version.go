// Package version tells which build this is.
package version

import "runtime/debug"

// fromGit is set by the Makefile.
var fromGit string

// String returns the build's version.
func String() string {
	if fromGit != "" {
		return fromGit
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}
