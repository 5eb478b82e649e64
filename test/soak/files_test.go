package soak_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// sums holds each file's checksum, by its path in a tree.
type sums map[string][sha256.Size]byte

// writeInput makes a few files of random bytes, from empty to some hundred KiB.
func writeInput(dir string, r *rand.Rand) (sums, error) {
	all, source := sums{}, rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, r.Uint64())))
	for i := range 2 + r.IntN(6) {
		name, data := fmt.Sprintf("d%d/f%d", i%2, i), make([]byte, r.IntN(1<<r.IntN(20)))
		_, _ = source.Read(data) // it never fails
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
			return nil, err
		}
		all[name] = sha256.Sum256(data)
	}
	return all, nil
}

// expectIn requires dir to hold these files and no others.
func (want sums) expectIn(dir string) error {
	found := 0
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		found++
		if err == nil && sha256.Sum256(data) != want[name] {
			err = fmt.Errorf("%s has the wrong checksum, with %d bytes of which %d are zero", name, len(data), bytes.Count(data, []byte{0}))
		}
		return err
	})
	if err == nil && found != len(want) {
		err = fmt.Errorf("%s has %d of %d files", dir, found, len(want))
	}
	return err
}

func expectAbsent(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists", path)
	}
	return nil
}
