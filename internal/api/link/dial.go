package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"dataaccelerator/internal/base/wait"
)

// leaderURL stands for whichever controller leads.
const leaderURL = "https://controller.dac.invalid"

// newHTTPClient ignores proxy variables, and follows no redirection.
func newHTTPClient(dial func(context.Context) (net.Conn, error)) *http.Client {
	transport := &http.Transport{
		DialTLSContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableCompression: true, IdleConnTimeout: 30 * time.Second,
	}
	transport.Protocols, transport.HTTP2 = http2Settings(hostPatience)
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// dialLeader takes the first controller to finish a handshake, since only the
// leader listens. While one is silent, the others are asked again.
func dialLeader(ctx context.Context, config *tls.Config, addresses []string) (net.Conn, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no controller leads")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config.NextProtos = []string{"h2"}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialLimit}, Config: config}
	reached, failed := make(chan net.Conn), make(chan error, len(addresses))
	for _, address := range addresses {
		go func() {
			for first := true; first || ctx.Err() == nil; first = false {
				conn, err := dialer.DialContext(ctx, "tcp", address)
				if err == nil {
					select {
					case reached <- conn:
					case <-ctx.Done():
						conn.Close()
					}
					return
				}
				if first {
					failed <- err
				}
				wait.Sleep(ctx, 500*time.Millisecond)
			}
		}()
	}
	var failures []error
	for len(failures) < len(addresses) {
		select {
		case conn := <-reached:
			return conn, nil
		case err := <-failed:
			failures = append(failures, err)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, errors.Join(failures...)
}
