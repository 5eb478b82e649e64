package model

import (
	"strings"
	"testing"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]Size{
		"0": 0, "17": 17, "17B": 17, "010": 10,
		"2K": 2048, "2kib": 2048, "2kB": 2000,
		"12G": 12 * GiB, "250GB": 250e9, "3TiB": 3 * TiB, "1PB": 1e15,
		"1.5T": 1536 * GiB, "2.5TB": 2500e9, "0.1KiB": 102,
		" 300 GB\r\n": 300e9, "1024PiB": MaxSize,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestParseSizeRefuses(t *testing.T) {
	for reason, texts := range map[string][]string{
		"not a size":      {"", "GiB", "-1G", "+1G", "1e9", "0x10", "1,000", "1.G", "40gigs", "2N", "1EiB", "1GiB2", strings.Repeat("9", 1000)},
		"above the limit": {"1025PiB", "18446744073709551617", "99999999999999999999P"},
	} {
		for _, text := range texts {
			if got, err := ParseSize(text); err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("ParseSize(%q) = %d, %v; want %q", text, got, err, reason)
			}
		}
	}
}

func TestSizeSpellings(t *testing.T) {
	for size, want := range map[Size][2]string{
		0:          {"0", "0B"},
		1023:       {"1023", "1023B"},
		KiB:        {"1KiB", "1KiB"},
		1536 * MiB: {"1536MiB", "1.5GiB"},
		GiB + 1:    {"1073741825", "1GiB"},
		MaxSize:    {"1024PiB", "1024PiB"},
	} {
		if got := [2]string{size.Exact(), size.String()}; got != want {
			t.Errorf("%d is spelt %q, want %q", size, got, want)
		}
	}
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"0", "1", "1MiB", "1048577", "2.5tb", "300 GB", "1024P", "1025P"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		if size < 0 || size > MaxSize {
			t.Fatalf("%q is %d, out of range", text, size)
		}
		if again, err := ParseSize(size.Exact()); again != size || err != nil {
			t.Errorf("%d is spelt %q, which is %d, %v", size, size.Exact(), again, err)
		}
		if up := size.RoundUp(MiB); up%MiB != 0 || up < size || up-size >= MiB {
			t.Errorf("%d rounds up to %d", size, up)
		}
	})
}

func TestRatesInBitsAndBytes(t *testing.T) {
	for text, want := range map[string]Size{"100Gb/s": 12.5e9, "100Gbps": 12.5e9, "400mbit": 50e6, "100GB/s": 100e9, "2gb/s": 2e9} {
		if got, err := ParseRate(text); err != nil || got != want {
			t.Errorf("%s is %d, %v", text, got, err)
		}
	}
}
