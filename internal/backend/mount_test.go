package backend

import "testing"

func TestAKernelThatHidesFailedWritesIsRefused(t *testing.T) {
	for release, good := range map[string]bool{"4.18.0-553.el8_10.x86_64": false, "5.4.0": false, "5.8.0": true, "5.14.0-427.el9": true, "6.1.0-18-amd64": true, "": false} {
		if err := checkRelease(release); (err == nil) != good {
			t.Errorf("%q: %v", release, err)
		}
	}
}
