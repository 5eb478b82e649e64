package moosefs

import (
	"context"
	"os"
	"testing"

	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/backendtest"
	"dataaccelerator/internal/host/network/firewall"
)

var subject = backendtest.Subject{
	Name: Name, Cost: Cost, Guests: true, Needs: new(Backend).Needs(true),
	New: func(ctx context.Context, host backend.Host) (backend.Backend, error) {
		site := protocol.Site{FirstPort: backendtest.FirstPort, LastPort: backendtest.LastPort}
		return New(host), firewall.Guard(ctx, site, host.Name != "c1")
	},
}

func TestMain(m *testing.M) { os.Exit(backendtest.Main(m, subject)) }

func TestConformance(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, subject)
}
