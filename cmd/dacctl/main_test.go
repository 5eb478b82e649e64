package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// slurmctld stands still while dacctl starts, and every linked package's
// initialisation adds to that.
func TestLinksNoServerCode(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := strings.Fields(string(out))
	if !slices.Contains(packages, "dataaccelerator/internal/api") {
		t.Fatalf("this is not dacctl's dependency list: %v", packages)
	}
	for _, name := range packages {
		for _, forbidden := range []string{
			"go.etcd.io/", "google.golang.org/grpc", "dataaccelerator/internal/backend",
			"dataaccelerator/internal/control/store", "dataaccelerator/internal/control/server", "dataaccelerator/internal/host/agent",
		} {
			if strings.HasPrefix(name, forbidden) {
				t.Errorf("dacctl links %s", name)
			}
		}
	}
}
