package moosefs

import (
	"context"
	"regexp"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/xfs"
	"dataaccelerator/internal/model"
)

var (
	mfsmaster      = backend.Program{Name: "mfsmaster", Package: "moosefs-master"}
	mfschunkserver = backend.Program{Name: "mfschunkserver", Package: "moosefs-chunkserver"}
	mfsmount       = backend.Program{Name: "mfsmount", Package: "moosefs-client"}
)

// Needs lists what the host must have.
func (*Backend) Needs(serves bool) backend.Needs {
	if serves {
		return backend.Needs{FileSystems: []string{"fuse", "xfs"}, Programs: []backend.Program{mfsmount, xfs.Mkfs, mfsmaster, mfschunkserver}}
	}
	return backend.Needs{FileSystems: []string{"fuse"}, Programs: []backend.Program{mfsmount}}
}

// Examine finds a MooseFS of another series, whose master speaks another protocol.
func (b *Backend) Examine(ctx context.Context, _ bool) []model.Finding {
	output, _ := backend.Execute(ctx, mfsmount.With("-V")) // its absence is among the Needs
	if match := regexp.MustCompile(`MFS version:? (\d+\.\d+)`).FindStringSubmatch(output); match != nil && match[1] != "3.0" {
		return []model.Finding{{
			Check: "programs", Problem: "it has MooseFS " + match[1], Fix: "install MooseFS 3.0, as in Debian 12, or use another backend",
		}}
	}
	return nil
}
