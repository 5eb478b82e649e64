package pki

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"dataaccelerator/internal/base/wait"
	"dataaccelerator/internal/model"
)

// An Identity is a host's key and, once it has joined, its certificate. It is
// safe for concurrent use.
type Identity struct {
	path string

	// saving orders the changes, each of which writes the file. Readers do not wait for that.
	saving sync.Mutex
	// mu guards the rest. A change needs both locks.
	mu          sync.Mutex
	key         ed25519.PrivateKey
	certificate *x509.Certificate
	membership  Membership
}

// A Membership says which cluster a host has joined, and how.
type Membership struct {
	Authority Fingerprint `json:"authority,omitempty"`
	// Controller is its host and port.
	Controller string `json:"controller,omitempty"`
	// Others are the hosts and ports at which a controller may also be found.
	Others []string `json:"others,omitempty"`
	// Token is the digest of the token that was used.
	Token string `json:"token_digest,omitempty"`
}

type storedIdentity struct {
	Seed        []byte `json:"private_key"`
	Certificate []byte `json:"certificate,omitempty"`
	Membership
}

func identityPath(dir string) string { return filepath.Join(dir, "host.json") }

// OpenIdentity reads the identity in dir. Without one, it makes and stores a key.
func OpenIdentity(dir string) (*Identity, error) {
	id := &Identity{path: identityPath(dir)}
	var stored storedIdentity
	err := load(id.path, &stored)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return id, id.Reset()
	case err != nil:
		return nil, err
	case stored.Certificate == nil:
		id.key, err = parseKey(stored.Seed)
	default:
		id.key, id.certificate, err = parsePair(stored.Seed, stored.Certificate)
	}
	if err != nil {
		return nil, damaged(id.path, err)
	}
	id.membership = stored.Membership
	return id, nil
}

// Reset stores a new key, in place of the old one and its certificate.
func (id *Identity) Reset() error {
	id.saving.Lock()
	defer id.saving.Unlock()
	key := newKey()
	m := Membership{Authority: id.membership.Authority}
	if err := save(id.path, storedIdentity{Seed: key.Seed(), Membership: m}); err != nil {
		return err
	}
	id.set(key, nil, m)
	return nil
}

func (id *Identity) set(key ed25519.PrivateKey, certificate *x509.Certificate, m Membership) {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.key, id.certificate = key, certificate
	id.membership = m
}

// Accept stores a certificate for this identity's key, and uses it from now on.
func (id *Identity) Accept(der []byte, m Membership) error {
	id.saving.Lock()
	defer id.saving.Unlock()
	_, certificate, err := parsePair(id.key.Seed(), der)
	if err != nil {
		return fmt.Errorf("read the new certificate: %w", err)
	}
	if err := save(id.path, storedIdentity{id.key.Seed(), der, m}); err != nil {
		return fmt.Errorf("store the new certificate: %w", err)
	}
	id.set(id.key, certificate, m)
	return nil
}

// Controllers lists where the leader may be.
func (m Membership) Controllers() []string {
	all := slices.DeleteFunc(append([]string{m.Controller}, m.Others...), func(address string) bool { return address == "" })
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// Learn stores the controllers' addresses, so that a host can start while the one that it joined is down.
func (id *Identity) Learn(controllers []string) error {
	id.saving.Lock()
	defer id.saving.Unlock()
	if slices.Equal(id.membership.Others, controllers) {
		return nil
	}
	m := id.membership
	m.Others = controllers
	id.set(id.key, id.certificate, m)
	return save(id.path, storedIdentity{id.key.Seed(), id.certificate.Raw, m})
}

func (id *Identity) pair() (ed25519.PrivateKey, *x509.Certificate) {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.key, id.certificate
}

// Membership is zero until the host has joined.
func (id *Identity) Membership() Membership {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.membership
}

// Host returns what the certificate says, if there is one.
func (id *Identity) Host() (h model.Host, joined bool) {
	if _, certificate := id.pair(); certificate != nil {
		return HostOf(certificate), true
	}
	return model.Host{}, false
}

// PublicKey is what a certificate is issued for.
func (id *Identity) PublicKey() ed25519.PublicKey {
	key, _ := id.pair()
	return key.Public().(ed25519.PublicKey)
}

// Request returns a certificate request, which proves that this host holds its key.
func (id *Identity) Request() ([]byte, error) {
	key, _ := id.pair()
	return x509.CreateCertificateRequest(rand.Reader, new(x509.CertificateRequest), key)
}

// CheckExpiry refuses a joined host whose certificate has run out.
func (id *Identity) CheckExpiry() error {
	if _, certificate := id.pair(); time.Now().After(certificate.NotAfter) {
		return fmt.Errorf("this host's certificate expired at %s, while it was out of touch with the controller; "+
			"check the clock, then run dacd join with a new token from dacctl token", certificate.NotAfter.Format(time.RFC3339))
	}
	return nil
}

// Overdue reports whether half of the certificate's life has passed, which KeepFresh should prevent.
func (id *Identity) Overdue(now time.Time) (expires time.Time, overdue bool) {
	issued, life := id.span()
	return issued.Add(life), now.Sub(issued) > life/2
}

func (id *Identity) span() (issued time.Time, life time.Duration) {
	_, certificate := id.pair()
	issued = certificate.NotBefore.Add(backdating)
	return issued, certificate.NotAfter.Sub(issued)
}

// KeepFresh replaces a joined host's certificate whenever a third of its life
// has passed, until ctx ends.
func (id *Identity) KeepFresh(ctx context.Context, renew func(context.Context) ([]byte, error)) {
	for ctx.Err() == nil {
		issued, life := id.span()
		if time.Since(issued) >= life/3 {
			der, err := renew(ctx)
			if err == nil {
				err = id.Accept(der, id.Membership())
			}
			if err == nil {
				slog.Info("renewed the certificate")
			} else if ctx.Err() == nil {
				slog.Warn("cannot renew the certificate yet", "expires", issued.Add(life), "error", err)
			}
		}
		// One long timer would miss a change of the clock, or a suspension.
		wait.Sleep(ctx, min(max(life/30, 100*time.Millisecond), 10*time.Minute))
	}
}
