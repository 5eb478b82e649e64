package daemon

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"dataaccelerator/internal/api"
)

// A handlerSwitch passes a socket's calls to the present handler: the controller's own, or one that forwards them.
type handlerSwitch struct{ present atomic.Pointer[liveHandler] }

type liveHandler struct {
	life context.Context
	http.Handler
}

// use passes calls to a handler until life ends.
func (s *handlerSwitch) use(life context.Context, handler http.Handler) {
	s.present.Store(&liveHandler{life, handler})
}

func (s *handlerSwitch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handler := s.present.Load()
	if handler == nil || handler.life.Err() != nil {
		api.Refuse(w, r, api.Unavailable("no controller leads"))
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	cut := make(chan struct{})
	stop := context.AfterFunc(handler.life, func() {
		defer close(cut)
		// A caller that loses its connection starts its time limit again, which one that is refused does not.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now()) // it fails only if the caller has gone
		cancel()
	})
	defer func() {
		if !stop() {
			<-cut
		}
	}()
	handler.ServeHTTP(w, r.WithContext(ctx))
}
