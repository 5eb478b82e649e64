package backend

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/files"
)

// IsWord reports whether text is safe in a path, and in settings that have no quoting.
var IsWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`).MatchString

// VolumeDir returns the directory for this host's part of a volume.
func (h Host) VolumeDir(id buffer.ID) (string, error) {
	if !IsWord(string(id)) {
		return "", fmt.Errorf("%q is not a volume's identity", id)
	}
	return filepath.Join(h.Dir, "volumes", string(id)), nil
}

// ClientDir returns the directory for the client of a resolved mount point.
func (h Host) ClientDir(path string) string {
	sum := sha256.Sum256([]byte(path))
	return filepath.Join(h.Dir, "clients", fmt.Sprintf("%x", sum[:12]))
}

// CheckOrder refuses a volume that no backend on drives could act on.
func CheckOrder(v buffer.Volume) error {
	if len(v.Slices) == 0 {
		return errors.New("the order has no slices")
	}
	if v.Made < 0 || v.Made > len(v.Slices) {
		return fmt.Errorf("the order counts %d finished slices of %d", v.Made, len(v.Slices))
	}
	for _, s := range v.Slices {
		if ip, err := netip.ParseAddr(s.Address); err != nil || !ip.Is4() || ip.IsLoopback() || ip.IsUnspecified() {
			return fmt.Errorf("server %s has the address %q, and %s needs the IPv4 address of a network interface; "+
				"set address in that server's dacd.toml", s.Host, s.Address, v.Backend)
		}
	}
	return nil
}

// A UUID marks a file system as one part of one volume.
type UUID [16]byte

// NewUUID derives the mark of a part from its kind, which includes the version of its format.
func NewUUID(kind string, id buffer.ID, index int) UUID {
	sum := sha256.Sum256(fmt.Appendf(nil, "dac %s/%s/%d", kind, id, index))
	return UUID(sum[:16])
}

func (u UUID) String() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// WritePrivate replaces a file that only root may read, unless it has the text already.
func WritePrivate(path, text string) (replaced bool, err error) {
	old, err := os.ReadFile(path)
	if string(old) == text {
		return false, nil
	}
	return err == nil, files.Replace(path, []byte(text), 0o600)
}
