package pki

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/base/text"
	"dataaccelerator/internal/model"
)

const (
	// MaxTokenBytes is several times a real token's length.
	MaxTokenBytes = 4096
	// MaxTokenLifetime is bounded, because a token cannot be withdrawn.
	MaxTokenLifetime = 30 * 24 * time.Hour

	tokenPrefix = "dac1"
)

var (
	tokenEncoding = base64.RawURLEncoding.Strict()
	tokenPattern  = regexp.MustCompile(`^(dac[0-9]{1,4})\.([\w-]+)\.([\w-]+)$`)
)

// A Token lets any number of hosts join until it expires. The controller keeps
// no record of it. It is a secret.
type Token struct {
	Roles      []model.Role `json:"roles"`
	Expires    time.Time    `json:"expires"`
	Controller string       `json:"controller"`
	Authority  Fingerprint  `json:"authority"`
	// Others are the controllers that may lead by the time that it is used.
	Others []string `json:"others,omitempty"`

	// signed is the prefix and the claims, which no certificate can start with.
	signed    string
	signature []byte
}

// NewToken makes a token for the controller at an address.
func (a *Authority) NewToken(controller string, roles []model.Role, lifetime time.Duration, others ...string) (Token, error) {
	if err := checkGrant(roles); err != nil {
		return Token{}, err
	}
	if lifetime <= 0 || lifetime > MaxTokenLifetime {
		return Token{}, fmt.Errorf("a token cannot last %s; give a lifetime above zero and up to 30 days, such as 1h", lifetime)
	}
	t := Token{Roles: SortRoles(roles), Expires: time.Now().Add(lifetime).UTC(), Controller: controller, Authority: a.Fingerprint(), Others: others}
	claims, err := json.Marshal(t)
	if err != nil {
		return Token{}, err
	}
	t.signed = tokenPrefix + "." + tokenEncoding.EncodeToString(claims)
	t.signature = ed25519.Sign(a.key, []byte(t.signed))
	return t, nil
}

func checkGrant(roles []model.Role) error {
	const choices = "choose from admin, storage, compute and login"
	if len(roles) == 0 {
		return errors.New("a token needs a role; " + choices)
	}
	for _, role := range roles {
		if role == model.ControllerRole || !slices.Contains(model.Roles, role) {
			return fmt.Errorf("no token grants the role %.40q; %s", role, choices)
		}
	}
	return nil
}

// Text is the token as it is handed to hosts.
func (t Token) Text() string { return t.signed + "." + tokenEncoding.EncodeToString(t.signature) }

// Digest recognises the token without giving it away.
func (t Token) Digest() string {
	sum := sha256.Sum256([]byte(t.Text()))
	return hex.EncodeToString(sum[:])
}

// ParseToken reads a token's claims, without verifying them. White space, as
// from a terminal that wrapped it, is dropped. Errors never quote the text.
func ParseToken(given string) (Token, error) {
	malformed := errors.New("this is not a whole token; copy all that dacctl token printed")
	if len(given) > MaxTokenBytes {
		return Token{}, malformed
	}
	parts := tokenPattern.FindStringSubmatch(strings.Join(strings.Fields(string(text.Decode([]byte(given)))), ""))
	if parts == nil {
		return Token{}, malformed
	}
	if parts[1] != tokenPrefix {
		return Token{}, fmt.Errorf("the token has format %s and this release reads %s; run the controller's release", parts[1], tokenPrefix)
	}
	claims, claimsErr := tokenEncoding.DecodeString(parts[2])
	signature, signatureErr := tokenEncoding.DecodeString(parts[3])
	t := Token{signed: parts[1] + "." + parts[2], signature: signature}
	if errors.Join(claimsErr, signatureErr, json.Unmarshal(claims, &t)) != nil || len(signature) != ed25519.SignatureSize {
		return Token{}, malformed
	}
	if _, _, err := net.SplitHostPort(t.Controller); err != nil {
		return Token{}, malformed
	}
	return t, nil
}

// Verify returns a token that this authority made, and that has not expired.
func (a *Authority) Verify(given string, now time.Time) (Token, error) {
	t, err := ParseToken(given)
	switch {
	case err != nil:
		return Token{}, err
	case !ed25519.Verify(a.key.Public().(ed25519.PublicKey), []byte(t.signed), t.signature):
		return Token{}, errors.New("this cluster did not make the token, or it was changed; get one from dacctl token")
	case !now.Before(t.Expires):
		return Token{}, fmt.Errorf("the token expired at %s; get a new one from dacctl token", t.Expires.Format(time.RFC3339))
	}
	return t, nil
}
