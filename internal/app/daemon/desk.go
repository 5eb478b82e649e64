package daemon

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"dataaccelerator/internal/api"
)

// A desk passes a socket's calls to whichever handler is on duty.
type desk struct{ duty atomic.Pointer[duty] }

type duty struct {
	life    context.Context
	handler http.Handler
}

// open puts a handler on duty until life ends.
func (d *desk) open(life context.Context, handler http.Handler) { d.duty.Store(&duty{life, handler}) }

func (d *desk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	duty := d.duty.Load()
	if duty == nil || duty.life.Err() != nil {
		api.Refuse(w, r, api.Unavailable("no controller leads"))
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	cut := make(chan struct{})
	stop := context.AfterFunc(duty.life, func() {
		defer close(cut)
		// A caller who loses the connection, unlike one who is refused, starts its patience afresh.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now()) // it fails only if the caller has gone
		cancel()
	})
	defer func() {
		if !stop() {
			<-cut
		}
	}()
	duty.handler.ServeHTTP(w, r.WithContext(ctx))
}
