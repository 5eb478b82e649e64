// Package web serves a controller's status page, metrics and health. Nothing here changes anything.
package web

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/app/metrics"
	"dataaccelerator/internal/model"
)

//go:embed page.html page.css refresh.js
var files embed.FS

const (
	// freshFor keeps any number of viewers from slowing the controller.
	freshFor       = time.Second
	maxConnections = 256
)

// A Server shows the overviews that it is given.
type Server struct {
	// Self is this controller's name.
	Self       string
	Overview   func(context.Context) (api.Overview, error)
	IsOperator func(uid uint32) bool
	// StoreProblem returns what keeps this controller from storing records, or nil. It must not wait.
	StoreProblem func() *model.Finding

	token string
	// mu guards the last answer, which is never changed. It is held while the next is fetched, so that viewers share one call.
	mu      sync.Mutex
	last    api.Overview
	lastErr error
	fetched time.Time
}

// Listen refuses an address beyond loopback, unless there is a token. The files may be empty strings.
func (s *Server) Listen(address, tokenFile, cert, key string) (_ net.Listener, err error) {
	s.token, err = readToken(tokenFile)
	if err != nil {
		return nil, err
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !resolved.IP.IsLoopback() && s.token == "" {
		return nil, fmt.Errorf("%s is beyond loopback, and needs a token; set token_file under [status], or listen on 127.0.0.1", address)
	}
	config := new(tls.Config)
	if cert != "" {
		// Each connection reads the files, so the site can renew them without a restart.
		config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(cert, key)
			return &pair, err
		}
		if _, err := config.GetCertificate(nil); err != nil {
			return nil, fmt.Errorf("read cert and key: %w", err)
		}
	}
	listener, err := net.Listen("tcp", resolved.String())
	if err != nil {
		return nil, err
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if cert != "" {
		listener = tls.NewListener(listener, config)
	}
	return listener, nil
}

// Serve returns when ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.health)
	mux.HandleFunc("GET /readyz", s.ready)
	mux.Handle("GET /metrics", s.guarded(s.metrics))
	mux.Handle("GET /{$}", s.guarded(s.page))
	mux.Handle("GET /page.css", http.FileServerFS(files))
	mux.Handle("GET /refresh.js", http.FileServerFS(files))
	server := &http.Server{
		Handler: mux, MaxHeaderBytes: 64 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) overview() (api.Overview, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.fetched) > freshFor {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		s.last, s.lastErr = s.Overview(ctx)
		s.fetched = time.Now()
	}
	return s.last, s.lastErr
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	if f := s.StoreProblem(); f != nil {
		http.Error(w, f.Problem+"; "+f.Fix, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if _, err := s.overview(); err != nil {
		http.Error(w, "no controller leads", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (s *Server) metrics(w http.ResponseWriter, r *http.Request, _ viewer) {
	collector := metrics.Collector{StoreFailing: s.StoreProblem() != nil}
	if o, err := s.overview(); err == nil && o.Leader == s.Self { // otherwise a sum over the controllers would count everything again
		collector.Overview = &o
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}
