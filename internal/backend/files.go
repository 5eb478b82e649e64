package backend

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"dataaccelerator/internal/base/files"
	"dataaccelerator/internal/model"
)

// InitRoot makes the directories at the top of a new volume. The top and
// model.PrivateDir stay the daemon's, so no user can swap what is in them.
func InitRoot(top string, owner model.User) error {
	daemon := model.User{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	return errors.Join(
		MakeDir(top, daemon, 0o711),
		MakeDir(filepath.Join(top, model.PrivateDir), daemon, 0o755),
		MakeDir(filepath.Join(top, model.StripedDir), owner, 0o700),
		MakeDir(filepath.Join(top, model.ManifestDir), owner, 0o700),
	)
}

// InitRootCommands does the work of InitRoot in child processes, for a file system that can hang in the kernel.
func InitRootCommands(top string, owner model.User) []Command {
	return []Command{
		install.With("-d", "-m", "711", top),
		install.With("-d", "-m", "755", filepath.Join(top, model.PrivateDir)),
		GiveRootCommand(top, owner),
	}
}

var install = Program{Name: "install", Package: "coreutils"}

// GiveRootCommand is the one of InitRootCommands that names the owner.
func GiveRootCommand(top string, owner model.User) Command {
	return install.With("-d", "-m", "700", "-o", fmt.Sprint(owner.UID), "-g", fmt.Sprint(owner.GID), filepath.Join(top, model.StripedDir))
}

// MakeDir makes a directory, in a parent that only the daemon can write, and
// gives it an owner and a mode.
func MakeDir(path string, owner model.User, mode fs.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := os.Chmod(path, mode); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return nil // a daemon without root serves only its own user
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
