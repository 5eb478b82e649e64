package text_test

import (
	"testing"

	"dataaccelerator/internal/base/text"
)

func TestDecode(t *testing.T) {
	for name, c := range map[string]struct{ saved, want string }{
		"empty":                 {"", ""},
		"UTF-8":                 {"é\n", "é\n"},
		"UTF-8 with a mark":     {"\xef\xbb\xbfé\n", "é\n"},
		"only a mark":           {"\xef\xbb\xbf", ""},
		"UTF-16, little-endian": {"\xff\xfe\xe9\x00\n\x00", "é\n"},
		"UTF-16, big-endian":    {"\xfe\xff\x00\xe9\x00\n", "é\n"},
		"UTF-16, cut short":     {"\xff\xfe\xe9\x00\n", "é\ufffd"},
		"Latin-1":               {"caf\xe9\n", "caf\xe9\n"},
		"one byte of Latin-1":   {"\xff", "\xff"},
	} {
		if got := string(text.Decode([]byte(c.saved))); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
