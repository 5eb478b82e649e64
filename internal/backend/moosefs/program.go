package moosefs

import (
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/xfs"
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
