package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"
)

func TestTheReferenceIsCurrent(t *testing.T) {
	t.Chdir("../..")
	all, err := reference()
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range all {
		if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date; run go run ./tools/manual", path)
		}
	}
}

func TestManPagesKeepTheirText(t *testing.T) {
	t.Chdir("../..")
	all, err := installed("1.2.3")
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"man/man1/dacctl-drives-adopt.1.gz": "overwrite whatever the devices hold",
		"man/man1/dacd.1.gz":                "Data Accelerator 1.2.3",
		"man/man5/dacd.toml.5.gz":           "central_roots",
		"man/man7/dac-directives.7.gz":      "#DW jobdw capacity=100GiB",
	} {
		packed, err := gzip.NewReader(bytes.NewReader(all[path]))
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if text, _ := io.ReadAll(packed); !strings.Contains(string(text), want) || strings.Contains(string(text), ".md") {
			t.Errorf("%s lacks %q, or has a link:\n%s", path, want, text)
		}
	}
}
