// Package pki is the cluster's own certificate authority, its tokens, and each
// host's identity.
package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"dataaccelerator/internal/model"
)

const (
	// backdating lets a host whose clock is behind accept a new certificate.
	backdating = time.Hour
	// controllerName is in the controller's certificate alone, whatever its address.
	controllerName = "controller.dac.invalid"
	authorityYears = 100
)

// A Fingerprint names an authority, and so a cluster.
type Fingerprint string

func fingerprintOf(certificate *x509.Certificate) Fingerprint {
	sum := sha256.Sum256(certificate.Raw)
	return Fingerprint(hex.EncodeToString(sum[:]))
}

// Cluster returns the short form that drives' labels and the records carry.
func (f Fingerprint) Cluster() string { return fmt.Sprintf("%.16s", string(f)) }

// An Authority issues certificates and tokens. Only controllers have one.
type Authority struct {
	key         ed25519.PrivateKey
	certificate *x509.Certificate
}

type storedAuthority struct {
	Seed        []byte `json:"private_key"`
	Certificate []byte `json:"certificate"`
}

func authorityPath(dir string) string { return filepath.Join(dir, "authority.json") }

// LoadAuthority reads the authority in dir. Without one, the error is fs.ErrNotExist.
func LoadAuthority(dir string) (*Authority, error) {
	var stored storedAuthority
	if err := load(authorityPath(dir), &stored); err != nil {
		return nil, err
	}
	key, certificate, err := parsePair(stored.Seed, stored.Certificate)
	if err != nil {
		return nil, damaged(authorityPath(dir), err)
	}
	return &Authority{key, certificate}, nil
}

// InitAuthority makes an authority in dir, unless there is one.
func InitAuthority(dir string) (*Authority, error) {
	if a, err := LoadAuthority(dir); !errors.Is(err, fs.ErrNotExist) {
		return a, err
	}
	key, now := newKey(), time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Data Accelerator authority"},
		NotBefore: now.Add(-backdating), NotAfter: now.AddDate(authorityYears, 0, 0),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the authority: %w", err)
	}
	if err := save(authorityPath(dir), storedAuthority{key.Seed(), certificate}); err != nil {
		return nil, err
	}
	return LoadAuthority(dir)
}

// Export returns the authority with its private key, for a backup.
func (a *Authority) Export() (json.RawMessage, error) {
	return json.Marshal(storedAuthority{a.key.Seed(), a.certificate.Raw})
}

// ImportAuthority stores what Export returned. It refuses to replace another cluster's authority.
func ImportAuthority(dir string, exported json.RawMessage) (*Authority, error) {
	var stored storedAuthority
	err := json.Unmarshal(exported, &stored)
	a := new(Authority)
	if err == nil {
		a.key, a.certificate, err = parsePair(stored.Seed, stored.Certificate)
	}
	if err != nil {
		return nil, fmt.Errorf("read the backup's authority: %w", err)
	}
	if present, err := LoadAuthority(dir); err == nil && present.Fingerprint() != a.Fingerprint() {
		return nil, fmt.Errorf("%s is another cluster's; move %s away, or choose another state_dir", authorityPath(dir), filepath.Dir(dir))
	}
	return a, save(authorityPath(dir), stored)
}

// Fingerprint names this authority.
func (a *Authority) Fingerprint() Fingerprint { return fingerprintOf(a.certificate) }

// Issue certifies that the key's holder is the named host, with these roles.
// Only a controller's certificate can serve a server.
func (a *Authority) Issue(key ed25519.PublicKey, name string, roles []model.Role, expires time.Time) ([]byte, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, SerialNumber: Enrolment(key)},
		NotBefore: time.Now().Add(-backdating), NotAfter: expires,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, role := range roles {
		template.Subject.OrganizationalUnit = append(template.Subject.OrganizationalUnit, string(role))
	}
	if slices.Contains(roles, model.ControllerRole) {
		template.DNSNames = []string{controllerName}
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key)
	if err != nil {
		return nil, fmt.Errorf("make a certificate for %q: %w", name, err)
	}
	return certificate, nil
}

// Enrolment derives a host's enrolment from its key, so that a join can be repeated.
func Enrolment(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:16])
}

// HostOf returns the name, enrolment and sorted roles in a verified certificate.
func HostOf(certificate *x509.Certificate) model.Host {
	h := model.Host{Name: certificate.Subject.CommonName, Enrolment: certificate.Subject.SerialNumber}
	for _, unit := range certificate.Subject.OrganizationalUnit {
		h.Roles = append(h.Roles, model.Role(unit))
	}
	h.Roles = SortRoles(h.Roles)
	return h
}

// SortRoles returns the roles in the one order in which they can be compared.
func SortRoles(roles []model.Role) []model.Role {
	return slices.Compact(slices.Sorted(slices.Values(roles)))
}

// RequestedKey returns the key of a certificate request, whose maker has proved to hold it.
func RequestedKey(request []byte) (ed25519.PublicKey, error) {
	parsed, err := x509.ParseCertificateRequest(request)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.PublicKey.(ed25519.PublicKey)
	if !ok {
		return nil, errors.New("its key is not Ed25519")
	}
	return key, parsed.CheckSignature()
}
