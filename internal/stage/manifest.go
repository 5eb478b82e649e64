package stage

import (
	"os"
	"path/filepath"
	"syscall"

	"dataaccelerator/internal/buffer"
)

// makeManifestDirectories gives each volume a place for its manifest, with the
// owner of its striped tree. Only the daemon can write in a volume's top, so
// no user has a say in these paths. If this fails, the copy that needs the
// directory says so.
func (t *task) makeManifestDirectories() {
	if t.Help || t.Tend {
		return
	}
	for _, top := range t.Roots {
		var striped, made syscall.Stat_t
		path := filepath.Join(top, buffer.ManifestDir)
		if syscall.Lstat(filepath.Join(top, buffer.StripedDir), &striped) != nil {
			continue
		}
		_ = os.Mkdir(path, 0o700)
		if syscall.Lstat(path, &made) == nil && made.Uid != striped.Uid {
			_ = os.Lchown(path, int(striped.Uid), int(striped.Gid))
		}
	}
}
