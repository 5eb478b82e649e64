// Package quota keeps one user's calls from crowding out Slurm's.
package quota

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/base/wait"
)

// The limits on one user. A call counts once more for each callBytes of its request.
const (
	CallsAtOnce    = 2000
	CallsPerSecond = 100
	callBytes      = 16 << 10
	// refusalPause keeps a loop that ignores refusals from taking a CPU.
	refusalPause = 250 * time.Millisecond
)

type account struct {
	open      int
	allowance *rate.Limiter
}

type limiter struct {
	mu       sync.Mutex
	accounts map[uint32]*account
	swept    time.Time
}

// Limit passes on the calls of those who are exempt or within their limits.
func Limit(next http.Handler, exempt func(api.Caller) bool) http.Handler {
	l := &limiter{accounts: map[uint32]*account{}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, known := api.CallerOf(r.Context())
		if !known || exempt(caller) {
			next.ServeHTTP(w, r)
			return
		}
		size := r.ContentLength
		if size < 0 || size > api.MaxRequestBytes {
			size = api.MaxRequestBytes
		}
		done, admitted := l.admit(caller.UID, 1+int(size/callBytes), time.Now())
		if !admitted {
			wait.Sleep(r.Context(), refusalPause)
			api.Refuse(w, r, api.Exceeded("uid %d is over the limit of %d calls at once, or %d a second; call less often",
				caller.UID, CallsAtOnce, CallsPerSecond))
			return
		}
		defer done()
		next.ServeHTTP(w, r)
	})
}

func (l *limiter) admit(uid uint32, weight int, now time.Time) (done func(), admitted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.swept) > time.Minute {
		l.swept = now
		maps.DeleteFunc(l.accounts, func(_ uint32, a *account) bool { return a.open == 0 && a.allowance.TokensAt(now) >= CallsAtOnce })
	}
	a := l.accounts[uid]
	if a == nil {
		a = &account{allowance: rate.NewLimiter(CallsPerSecond, CallsAtOnce)}
		l.accounts[uid] = a
	}
	if a.open+weight > CallsAtOnce || !a.allowance.AllowN(now, weight) {
		return nil, false
	}
	a.open += weight
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		a.open -= weight
	}, true
}
