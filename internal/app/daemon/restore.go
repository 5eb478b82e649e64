package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/app/config"
	"dataaccelerator/internal/control/store"
	"dataaccelerator/internal/model"
)

// Restore gives this host a backup's authority, and the cluster its records. No controller may be running.
func Restore(ctx context.Context, c config.Config, path string, replace bool) error {
	backup, err := readBackup(path)
	if err != nil {
		return fmt.Errorf("%s is no backup that this release can restore, and nothing was changed: %w", path, err)
	}
	dir, err := openState(c.StateDir)
	if err != nil {
		return err
	}
	defer dir.close()
	m := &member{Config: c, dir: dir}
	if err := m.importAuthority(backup.Authority); err != nil {
		return err
	}
	p := newProcess(ctx, dir, model.Host{})
	defer p.close()
	records, err := m.takeOverStore(p)
	if err != nil {
		return err
	}
	err = records.Restore(p.ctx, backup.Records, replace, func(b *model.Buffer) bool { return b.Restore(backup.Taken) })
	if errors.Is(err, store.ErrNotEmpty) {
		return fmt.Errorf("%w; add --force to replace them with those of %s", err, backup.Taken.Format(time.RFC3339))
	}
	if err != nil {
		return p.explain(err)
	}
	last, err := records.LastEvent(ctx)
	if err != nil {
		return err
	}
	return records.Commit(ctx, store.Append([]model.Event{{
		Number: last + 1, Time: time.Now(), UID: new(uint32(os.Getuid())), Host: m.Name,
		Action: "restore", Detail: "the backup of " + backup.Taken.Format(time.RFC3339),
	}}))
}

func readBackup(path string) (backup api.Backup, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return backup, err
	}
	defer file.Close()
	// A newer format's fields may have other types, so the version is judged before the error.
	err = json.NewDecoder(file).Decode(&backup)
	if backup.Version != 0 && backup.Version != api.BackupVersion {
		return backup, fmt.Errorf("it has format %d and this release reads %d; run the release that wrote it", backup.Version, api.BackupVersion)
	}
	if err != nil {
		return backup, err
	}
	if backup.Version == 0 || backup.Records == nil {
		return backup, errors.New("dacctl backup did not write it")
	}
	return backup, store.CheckDump(backup.Records)
}

func (m *member) importAuthority(exported json.RawMessage) (err error) {
	if !exists(m.dir.pki()) && exists(m.dir.etcd()) {
		return fmt.Errorf("%s holds records but no authority; move it away, or choose another state_dir", m.dir.path)
	}
	m.identity, err = pki.OpenIdentity(m.dir.pki())
	if err != nil {
		return err
	}
	if self, joined := m.identity.Host(); joined && !self.Is(model.ControllerRole) {
		return fmt.Errorf("%s belongs to a host that is no controller; choose another state_dir", m.dir.path)
	}
	if _, err := pki.ImportAuthority(m.dir.pki(), exported); err != nil {
		return err
	}
	return m.loadIdentity()
}

// takeOverStore makes p the only writer until it closes.
func (m *member) takeOverStore(p *process) (*store.Store, error) {
	// leaseLimit is longer than the lease of a controller that has just been killed.
	const leaseLimit = 10 * time.Second
	if len(m.Etcd.Endpoints) == 0 {
		return p.embedStore()
	}
	election, err := m.connectToEtcd(p.ctx)
	if err != nil {
		return nil, err
	}
	p.closeStore = election.Close
	asked := time.Now()
	self := store.Candidate{Name: m.Name, Identity: "restore " + rand.Text()}
	term, err := election.Campaign(p.ctx, self, func(leader store.Candidate) {
		if time.Since(asked) > leaseLimit {
			p.stop(fmt.Errorf("%s leads; stop dacd on every controller first", leader.Name))
		}
	})
	if err != nil {
		return nil, err
	}
	p.closeStore = func() {
		term.Resign()
		election.Close()
	}
	return term.Store, nil
}
