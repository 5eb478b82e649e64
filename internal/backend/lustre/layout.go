package lustre

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/model"
)

const (
	ostInodeSize = 512
	// topName is where the first slice's host mounts the volume while it makes the top directories.
	topName = "top"
)

var isLabel = regexp.MustCompile(`^[a-z0-9]{8}$`).MatchString

// A part is a volume as one of its servers sees it.
type part struct {
	protocol.Volume
	host backend.Host
	dir  string
}

func (b *Backend) partOf(v protocol.Volume) (part, error) {
	dir, err := b.host.VolumeDir(v.ID)
	if err == nil && !v.Manages {
		_, err = source(v)
	}
	return part{v, b.host, dir}, errors.Join(err, backend.CheckOrder(v))
}

// source spells the volume as mount takes it.
func source(v protocol.Volume) (string, error) {
	if v.Manager == nil || len(v.Manager.Addresses) == 0 || !isLabel(v.Label) {
		return "", errors.New("the order lacks the file system's name or its MGS; has the MGS's server left the cluster?")
	}
	return mgsNode(v) + ":/" + v.Label, nil
}

// mgsNode has commas between the NIDs, which makes them those of one host.
func mgsNode(v protocol.Volume) string { return strings.Join(v.Manager.Addresses, ",") }

// targets lists the volume's targets. Indices are consecutive, and growth changes none.
func (p part) targets() []target {
	if p.Manages {
		return []target{{part: p, kind: mgs, partition: p.Slices[0].Slice}}
	}
	var all []target
	mdts := 0
	for i, s := range p.Slices {
		if s.Meta > 0 {
			all = append(all, target{part: p, kind: mdt, index: mdts, slice: i, partition: s.Metadata()})
			mdts++
		}
		all = append(all, target{part: p, kind: ost, index: i, slice: i, partition: s.Data()})
	}
	return all
}

func (p part) own() []target {
	return slices.DeleteFunc(p.targets(), func(t target) bool { return t.partition.Host != p.host.Name })
}

// initsRoot reports whether this host is to make the top directories of a new volume.
func (p part) initsRoot() bool { return !p.Manages && p.Made == 0 && p.Slices[0].Host == p.host.Name }

func (p part) topDir() string { return filepath.Join(p.dir, topName) }

// pinCommands makes the top directories on the first MDT. If a directory lay on another MDT than
// its parent, the parent's MDT could cache its first owner, and refuse the user whom it is then given to.
func (p part) pinCommands() (commands []backend.Command) {
	for _, name := range []string{model.StripedDir, model.PrivateDir} {
		commands = append(commands, lfs.With("mkdir", "-i", "0", filepath.Join(p.topDir(), name)))
	}
	return commands
}

// initRootCommands also sets the default layouts, which need no change when the volume grows.
func (p part) initRootCommands() []backend.Command {
	striped := filepath.Join(p.topDir(), model.StripedDir)
	return append(backend.InitRootCommands(p.topDir(), p.Owner),
		// A small file costs one object, and a large one reaches every OST.
		lfs.With("setstripe", "-E", "4M", "-c", "1", "-S", "1M", "-E", "64M", "-c", "4", "-S", "1M",
			"-E", "-1", "-c", "-1", "-S", "4M", p.topDir()),
		// The upper directories take the MDTs in turn. Deeper ones move only to balance the space.
		lfs.With("setdirstripe", "-D", "-c", "1", "-i", "-1", "--max-inherit", "-1", "--max-inherit-rr", "4", striped),
		// The nodes' directories also change owner, so they too must stay on their parent's MDT.
		lfs.With("setdirstripe", "-D", "-c", "1", "-i", "0", "--max-inherit", "1", filepath.Join(p.topDir(), model.PrivateDir)),
	)
}
