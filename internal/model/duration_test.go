package model_test

import (
	"strings"
	"testing"
	"time"

	"dataaccelerator/internal/model"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"7d": 168 * time.Hour, " 1D12H ": 36 * time.Hour, "0.5d": 12 * time.Hour, "1h30m": 90 * time.Minute,
		"90s": 90 * time.Second, "250ms": 250 * time.Millisecond, "0s": 0, "36500d": model.MaxDuration,
	} {
		if got, err := model.ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gives %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a duration", "7": "not a duration", "-1h": "not a duration", "d": "not a duration", "1w": "not a duration",
		"1h1d": "not a duration", "7days": "not a duration", "36500d1s": "limit", "999999999d": "limit", "999999999h": "limit",
	} {
		if _, err := model.ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v; want %q", text, err, want)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1.5d2h3m4s")
	f.Add("999999999h")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := model.ParseDuration(text)
		if err != nil {
			return
		}
		if standard, err := time.ParseDuration(text); got < 0 || got > model.MaxDuration+time.Millisecond || err == nil && got != standard {
			t.Errorf("%q gives %v", text, got)
		}
	})
}
