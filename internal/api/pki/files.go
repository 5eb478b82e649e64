package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"dataaccelerator/internal/base/files"
)

const fileVersion = 1

// Each file holds a key with its certificate, so that a crash cannot part them.
type file struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
}

func save(path string, record any) error {
	inner, err := json.Marshal(record)
	if err != nil {
		return err
	}
	data, err := json.Marshal(file{fileVersion, inner})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return files.ReplaceDurably(path, data, 0o600) // a key that the controller has enrolled must outlive a power cut
}

func load(path string, record any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return damaged(path, err)
	}
	if f.Version != fileVersion {
		return fmt.Errorf("%s has format %d and this release reads %d; run the release that wrote it", path, f.Version, fileVersion)
	}
	if err := json.Unmarshal(f.Record, record); err != nil {
		return damaged(path, err)
	}
	return nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%w); restore it from a backup", path, cause)
}

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

func parseKey(seed []byte) (ed25519.PrivateKey, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, errors.New("the key has the wrong length")
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

func parsePair(seed, der []byte) (ed25519.PrivateKey, *x509.Certificate, error) {
	key, err := parseKey(seed)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, nil, err
	}
	if !key.Public().(ed25519.PublicKey).Equal(certificate.PublicKey) {
		return nil, nil, errors.New("the certificate is for another key")
	}
	return key, certificate, nil
}
