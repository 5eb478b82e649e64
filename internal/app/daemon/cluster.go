package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"dataaccelerator/internal/api/link"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/model"
)

// A member is a host of a cluster, with its directory locked.
type member struct {
	config.Config
	dir      stateDir
	identity *pki.Identity
	// authority is nil except on the controller.
	authority *pki.Authority
}

// Init makes this host the controller of a new cluster, unless it is one already.
func Init(c config.Config) error {
	if err := checkController(c); err != nil {
		return err
	}
	m, err := openMember(c)
	if err != nil {
		return err
	}
	defer m.dir.close()
	if m.authority == nil && m.identity.Membership().Authority != "" {
		return fmt.Errorf("%s belongs to a host that has joined a cluster; start it with plain dacd, or choose another state_dir", m.dir.path)
	}
	_, err = pki.InitAuthority(m.dir.pki())
	return m.dir.explain(err)
}

// Join makes this host a member, unless it is one already. A new token also renews an
// expired certificate, changes the roles or the controller's address, and brings back a removed host.
func Join(ctx context.Context, c config.Config, token pki.Token) error {
	m, err := openMember(c)
	if err != nil {
		return err
	}
	defer m.dir.close()
	if m.authority != nil {
		return errors.New("this host is a controller, and joins no other; start it with plain dacd")
	}
	was := m.identity.Membership()
	if was.Authority != "" && was.Authority != token.Authority {
		return fmt.Errorf("this host has joined another cluster than the token's; to leave that one, and the drives that it adopted, remove %s", m.dir.pki())
	}
	// A service that always starts with its token must start after that has expired too.
	spent := was.Token == token.Digest() || time.Now().After(token.Expires)
	if spent && m.checkCertificate() == nil {
		slog.Info("this host has joined already, so the token is not used")
		return nil
	}
	return m.dir.explain(link.Join(ctx, m.identity, token, m.Name, m.Roles))
}

// Run serves as the controller or the member that this host already is, until ctx ends.
func Run(ctx context.Context, c config.Config) error {
	if !exists(stateDir{path: c.StateDir}.pki()) {
		return notJoined(c.StateDir)
	}
	m, err := openMember(c)
	if err != nil {
		return err
	}
	defer m.dir.close()
	if m.authority == nil {
		return m.dir.explain(m.follow(ctx))
	}
	if err := checkController(c); err != nil {
		return err
	}
	return m.dir.explain(m.control(ctx))
}

// Controls reports whether this host is a controller, or its settings make it one.
func Controls(c config.Config) bool {
	_, err := pki.LoadAuthority(stateDir{path: c.StateDir}.pki())
	return err == nil || slices.Contains(c.Roles, model.ControllerRole)
}

func notJoined(dir string) error {
	return fmt.Errorf("this host is in no cluster, going by %s; start one with dacd init, join one with dacd join TOKEN, "+
		"or run alone with dacd --standalone DIR", dir)
}

func openMember(c config.Config) (*member, error) {
	dir, err := openState(c.StateDir)
	if err != nil {
		return nil, err
	}
	m := &member{Config: c, dir: dir}
	if err := m.loadIdentity(); err != nil {
		dir.close()
		return nil, dir.explain(err)
	}
	return m, nil
}

func (m *member) loadIdentity() (err error) {
	m.authority, err = pki.LoadAuthority(m.dir.pki())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if m.authority == nil && exists(m.dir.etcd()) {
		return fmt.Errorf("%s holds records but no authority, as after --standalone; choose another state_dir, or restore %s", m.dir.path, m.dir.pki())
	}
	m.identity, err = pki.OpenIdentity(m.dir.pki())
	if err != nil {
		return err
	}
	if self, joined := m.identity.Host(); joined && m.Name == "" {
		m.Name = self.Name // records outlive a change of host name
	}
	if m.Name == "" {
		m.Name, err = ShortHostName()
	}
	return err
}

// ShortHostName is a host's name unless its settings give another.
func ShortHostName() (string, error) {
	name, err := os.Hostname()
	short, _, _ := strings.Cut(name, ".")
	return short, err
}

// checkCertificate refuses a certificate that is missing, expired, or not what the settings say.
func (m *member) checkCertificate() error {
	self, joined := m.identity.Host()
	switch {
	case !joined:
		return notJoined(m.dir.path)
	case self.Is(model.ControllerRole):
		return fmt.Errorf("this controller's authority is missing from %s; restore it from a backup", m.dir.pki())
	case self.Name != m.Name:
		return fmt.Errorf("%s names this host %s, but it joined as %s; change the name back, or run dacd join with a new token", m.Path, m.Name, self.Name)
	case m.Roles != nil && !slices.Equal(pki.SortRoles(m.Roles), self.Roles):
		return fmt.Errorf("%s gives this host the roles %v, but it joined with %v; change them back, or run dacd join with a token that grants them",
			m.Path, m.Roles, self.Roles)
	}
	return m.identity.CheckExpiry()
}
