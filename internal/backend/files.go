package backend

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"dataaccelerator/internal/buffer"
	"dataaccelerator/internal/files"
)

// Furnish makes the directories at the top of a new volume. The top and
// buffer.PrivateDir stay the daemon's, so no user can swap what is in them.
func Furnish(top string, owner buffer.User) error {
	daemon := buffer.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	return errors.Join(
		MakeDir(top, daemon, 0o711),
		MakeDir(filepath.Join(top, buffer.PrivateDir), daemon, 0o755),
		MakeDir(filepath.Join(top, buffer.StripedDir), owner, 0o700),
		MakeDir(filepath.Join(top, buffer.ManifestDir), owner, 0o700),
	)
}

// Furnishing is Furnish as commands, for a file system that can hang in the kernel.
func Furnishing(top string, owner buffer.User) []Command {
	install := Program{Name: "install", Package: "coreutils"}
	return []Command{
		install.With("-d", "-m", "711", top),
		install.With("-d", "-m", "755", filepath.Join(top, buffer.PrivateDir)),
		install.With("-d", "-m", "700", "-o", fmt.Sprint(owner.UID), "-g", fmt.Sprint(owner.GID), filepath.Join(top, buffer.StripedDir)),
	}
}

// MakeDir makes a directory, in a parent that only the daemon can write, and
// gives it an owner and a mode.
func MakeDir(path string, owner buffer.User, mode fs.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := os.Chmod(path, mode); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return nil // such a daemon serves only its own user
	}
	return os.Chown(path, int(owner.UID), int(owner.GID))
}

// WritePrivate replaces a file that only root may read, unless it has the text already.
func WritePrivate(path, text string) (replaced bool, err error) {
	old, err := os.ReadFile(path)
	if string(old) == text {
		return false, nil
	}
	return err == nil, files.Replace(path, []byte(text), 0o600)
}
