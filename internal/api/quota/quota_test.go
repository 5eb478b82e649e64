package quota

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"dataaccelerator/internal/api"
)

func TestAUserAtTheLimitHoldsUpNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slurm, greedy, other = 1, 2, 3
		release := make(chan struct{})
		handler := Limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-release
			}
		}), func(caller api.Caller) bool { return caller.UID == slurm })
		served := func(uid uint32, path string, size int) bool {
			w := httptest.NewRecorder()
			r := httptest.NewRequestWithContext(api.WithCaller(t.Context(), api.Caller{UID: uid}), http.MethodPost, path, strings.NewReader(strings.Repeat("x", size)))
			handler.ServeHTTP(w, r)
			return w.Code == http.StatusOK
		}
		for range CallsAtOnce {
			go served(greedy, "/slow", 0)
			go served(slurm, "/slow", 0)
		}
		time.Sleep(time.Hour)
		if served(greedy, "/", 0) || !served(other, "/", 0) || !served(slurm, "/", 0) {
			t.Error("the limit on calls at once does not bind one user, or binds others")
		}
		close(release)
		synctest.Wait()

		for size, want := range map[int]int{0: CallsAtOnce, 9 * callBytes: CallsAtOnce / 10} {
			time.Sleep(time.Hour)
			count := 0
			for count <= CallsAtOnce && served(greedy, "/", size) {
				count++
			}
			if count != want {
				t.Errorf("a burst of %d bytes each got %d calls, want %d", size, count, want)
			}
		}
	})
}

func TestConnectionsOverTheLimitAreClosed(t *testing.T) {
	var all Connections
	open := func(uid uint32) (_ net.Conn, kept bool) {
		conn, _ := net.Pipe()
		all.Opened(conn, uid)
		return conn, conn.SetDeadline(time.Time{}) == nil
	}
	first, _ := open(1)
	for range MaxConnections - 1 {
		open(1)
	}
	_, extra := open(1)
	_, others := open(2)
	all.Closed(first)
	if _, later := open(1); extra || !others || !later {
		t.Errorf("kept: one too many %t, another user's %t, one in a freed place %t", extra, others, later)
	}
}
