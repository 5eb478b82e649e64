package bench

import (
	"math"
	"strings"
	"testing"
)

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

// These are the University of Cambridge's published figures.
func TestCambridgesIO500Score(t *testing.T) {
	bandwidth, metadata, total := io500Score(map[string]float64{
		"ior-easy-write": 208.252, "ior-easy-read": 358.561, "ior-hard-write": 7.441, "ior-hard-read": 46.78,
		"mdtest-easy-write": 53.451, "mdtest-easy-stat": 247.4, "mdtest-easy-delete": 50.864, "find": 729.39,
		"mdtest-hard-write": 366.946, "mdtest-hard-stat": 2112.23, "mdtest-hard-delete": 389.67, "mdtest-hard-read": 1618.13,
	})
	near(t, "the bandwidth", bandwidth, 71.40, 0.005)
	near(t, "the metadata rate", metadata, 352.75, 0.01)
	near(t, "the score", total, 158.71, 0.005)
}

// These are DDN's published figures for the SFA14KX.
func TestDDNsOverallResponseTime(t *testing.T) {
	latencies := []float64{0.642, 1.670, 2.220, 2.465, 2.590, 2.707, 2.836, 3.106, 3.428, 3.730}
	var steps []Result
	for i, load := range []float64{16000, 32001, 48001, 64002, 80003, 96003, 112004, 128004, 144005, 160005} {
		steps = append(steps, Result{Load: load, Value: latencies[i]})
	}
	near(t, "the overall response time", overallResponseTime(steps), 2.58, 0.005)
}

func TestAComparisonKeepsNamesAsText(t *testing.T) {
	const markup = "<script>alert(1)</script>"
	first, second := NewReport("central", "", Settings{}), NewReport(markup, markup, Settings{})
	result := Result{Suite: "sequential", Tool: "fio", Operation: "write", Processes: 4, Value: 50, Unit: megabytes}
	first.Results = append(first.Results, result)
	result.Value, result.Servers, second.Limits[2] = 125, 2, 200e6
	second.Results = append(second.Results, result)
	var page strings.Builder
	if err := WriteHTML(&page, first, second); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{"<script>": false, "NaN": false, "125 (2.50x)": true, "the hardware&#39;s limit": true} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("the page has %s: %t", text, !want)
		}
	}
}
