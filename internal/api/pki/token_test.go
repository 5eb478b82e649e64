package pki

import (
	"reflect"
	"testing"
	"time"

	"dataaccelerator/internal/model"
)

// No change to a token's text may change what it grants.
func FuzzVerify(f *testing.F) {
	authority, err := InitAuthority(f.TempDir())
	if err != nil {
		f.Fatal(err)
	}
	token, err := authority.NewToken("ctl:7421", []model.Role{model.ComputeRole}, time.Hour)
	if err != nil {
		f.Fatal(err)
	}
	text := token.Text()
	if _, err := authority.Verify(text[:40]+"\r\n "+text[40:], time.Now()); err != nil {
		f.Fatalf("a wrapped token: %v", err)
	}
	f.Add(uint(0), uint(0), "")
	f.Add(uint(20), uint(1), "A")
	f.Add(uint(3), uint(1), "2")
	f.Fuzz(func(t *testing.T, at, cut uint, insert string) {
		from := at % uint(len(text))
		to := min(from+cut%64, uint(len(text)))
		if got, err := authority.Verify(text[:from]+insert+text[to:], time.Now()); err == nil && !reflect.DeepEqual(got, token) {
			t.Errorf("accepted %+v", got)
		}
	})
}
