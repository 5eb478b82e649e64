package pki

import (
	"testing"

	"dataaccelerator/test/fixture"
)

func TestReleasedFormatsOpen(t *testing.T) {
	fixture.Check(t, "authority-v1.json", "authority.json", func(dir string) (any, error) {
		a, err := InitAuthority(dir)
		if err != nil {
			return nil, err
		}
		return a.Export()
	})
	fixture.Check(t, "host-v1.json", "host.json", func(dir string) (any, error) {
		id, err := OpenIdentity(dir)
		if err != nil {
			return nil, err
		}
		return storedIdentity{id.key.Seed(), id.certificate.Raw, id.Membership()}, nil
	})
}
