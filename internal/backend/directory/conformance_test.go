package directory

import (
	"context"
	"os"
	"testing"

	"dataaccelerator/internal/backend"
	"dataaccelerator/internal/backend/backendtest"
)

var subject = backendtest.Subject{
	Name: Name,
	New:  func(context.Context, backend.Host) (backend.Backend, error) { return Backend{}, nil },
}

func TestMain(m *testing.M) { os.Exit(backendtest.Main(m, subject)) }

func TestConformance(t *testing.T) { backendtest.Run(t, subject) }
