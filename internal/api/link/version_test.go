package link

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// A site is a listener for the controller, and the host s1, which has joined it.
type site struct {
	authority *pki.Authority
	listener  net.Listener
	tls       *tls.Config
	host      *Client

	served  atomic.Int32
	refusal atomic.Pointer[protocol.Mismatch]
}

func (*site) Enrol(context.Context, model.Host) error { return nil }

func (*site) Member(name, _ string) (model.Host, bool) {
	return model.Host{Name: name, Roles: []model.Role{model.StorageRole}}, true
}

func (s *site) RefuseHost(_ string, why protocol.Mismatch) { s.refusal.Store(&why) }

func (s *site) ServeHost(_ context.Context, _ string, stream protocol.Stream[protocol.Report, protocol.Orders]) error {
	s.served.Add(1)
	if err := stream.Send(&protocol.Orders{Whole: true}); err != nil {
		return err
	}
	_, err := stream.Receive()
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T) *site {
	authority, err := pki.InitAuthority(t.TempDir())
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	certified := func(name string, role model.Role) *pki.Identity {
		id, err := pki.OpenIdentity(t.TempDir())
		must(t, err)
		certificate, err := authority.Issue(id.PublicKey(), name, []model.Role{role}, time.Now().Add(time.Hour))
		must(t, err)
		must(t, id.Accept(certificate, pki.Membership{Authority: authority.Fingerprint(), Controller: listener.Addr().String()}))
		return id
	}
	s := &site{authority: authority, listener: listener, host: NewClient(certified("s1", model.StorageRole))}
	s.tls = authority.ServerTLS(certified("ctl", model.ControllerRole))
	t.Cleanup(s.host.Close)
	return s
}

func (s *site) serve(t *testing.T) {
	calls := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"mount_root": "/mnt/dac"}`) })
	server := &Server{Cluster: s, API: calls, Authority: s.authority, Lifetime: time.Hour}
	go func() { _ = server.Serve(t.Context(), s.listener, s.tls) }()
}

// follow connects once, and reports whether the host was given orders.
func (s *site) follow(t *testing.T) (ordered bool, _ error) {
	err := s.host.followOnce(t.Context(), func(_ context.Context, stream protocol.Stream[protocol.Orders, protocol.Report]) error {
		_, err := stream.Receive()
		ordered = err == nil
		return err
	}, func() {})
	return ordered, err
}

func expectDenial(t *testing.T, err error, parts ...string) {
	t.Helper()
	if connect.CodeOf(err) != connect.CodePermissionDenied {
		t.Fatalf("got %v, want a denial", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func TestEndsOfOneProtocolAreLinked(t *testing.T) {
	s := newSite(t)
	s.serve(t)
	if ordered, err := s.follow(t); !ordered || s.refusal.Load() != nil {
		t.Fatalf("no orders: %v, %v", err, s.refusal.Load())
	}
}

func TestTheControllerRefusesAHostOfAnotherProtocol(t *testing.T) {
	for name, c := range map[string]struct {
		path, protocol, release string
		want                    []string
	}{
		"the first": {"/dac.v1.Link/Follow", "", "", []string{"its dacd speaks protocol 1,", "upgrade it"}},
		"a later":   {followPath, "99", "9.0.0", []string{"protocol 99 (release 9.0.0)", "upgrade the controllers"}},
		"odd text":  {followPath, "99", "9 <b>", []string{"protocol 99,"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.serve(t)
			client := connect.NewClient[protocol.Report, protocol.Orders](s.host.web, leaderURL+c.path, clientOptions(maxAnswerBytes))
			stream := client.CallBidiStream(t.Context())
			defer func() { _, _ = stream.CloseRequest(), stream.CloseResponse() }()
			if c.protocol != "" {
				stream.RequestHeader().Set(protocolHeader, c.protocol)
				stream.RequestHeader().Set(releaseHeader, c.release)
			}
			_ = stream.Send(&protocol.Report{}) // Receive tells of a failure
			_, err := stream.Receive()
			expectDenial(t, err, append(c.want, "s1", thisBuild.String())...)
			if s.served.Load() > 0 || s.refusal.Load() == nil {
				t.Errorf("the host was served %d times, and its refusal is %v", s.served.Load(), s.refusal.Load())
			}

			// Neither of these states a protocol.
			if certificate, err := s.host.Renew(t.Context()); err != nil || len(certificate) == 0 {
				t.Errorf("a refused host cannot renew its certificate: %v", err)
			}
			if view, err := s.host.View(t.Context()); err != nil || view.MountRoot != "/mnt/dac" {
				t.Errorf("a refused host's call gave %+v, %v", view, err)
			}
		})
	}
}

// An empty whole assignment, if it were obeyed, would cancel every task and sweep every mount.
func TestAHostObeysNoControllerOfAnotherProtocol(t *testing.T) {
	for name, c := range map[string]struct {
		path, protocol string
		want           []string
	}{
		"the first":          {"/dac.v1.Link/Follow", "", []string{"controller's speaks protocol 1;", "upgrade the controllers"}},
		"one with no checks": {followPath, "99", []string{"controller's speaks protocol 99;", "upgrade it"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			orders := func(ctx context.Context, stream *connect.BidiStream[protocol.Report, protocol.Orders]) error {
				if c.protocol != "" {
					stream.ResponseHeader().Set(protocolHeader, c.protocol)
				}
				return api.Unavailable("%w", s.ServeHost(ctx, "s1", stream))
			}
			mux := http.NewServeMux()
			mux.Handle(c.path, connect.NewBidiStreamHandler(c.path, orders, handlerOptions(maxReportBytes)))
			controller := &http.Server{Handler: mux, TLSConfig: s.tls}
			go func() { _ = controller.ServeTLS(s.listener, "", "") }()
			defer controller.Close()

			ordered, err := s.follow(t)
			if ordered {
				t.Error("the host took orders")
			}
			expectDenial(t, err, append(c.want, "s1", thisBuild.String())...)
			if c.protocol == "" && s.served.Load() > 0 {
				t.Error("a controller of the first protocol counted the host as up")
			}
		})
	}
}
