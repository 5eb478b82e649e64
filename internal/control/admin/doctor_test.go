package admin

import (
	"strings"
	"testing"
	"time"
)

func TestASlowAnswerIsNoWrongClock(t *testing.T) {
	asked := time.Unix(1_800_000_000, 0)
	for offset, want := range map[time.Duration]string{
		-time.Minute: "1m0s behind", -time.Second: "", 15 * time.Second: "", 21 * time.Second: "", 30 * time.Second: "10s ahead",
	} {
		f, wrong := checkClock(asked, asked.Add(offset), asked.Add(20*time.Second))
		if wrong != (want != "") || !strings.Contains(f.Problem, want) {
			t.Errorf("at %s: wrong is %t, with %q", offset, wrong, f.Problem)
		}
	}
}
