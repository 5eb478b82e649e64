package link

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/model"
)

// A Cluster is the controller, as hosts reach it.
type Cluster interface {
	Enrol(context.Context, model.Host) error
	Member(name, enrolment string) (model.Host, bool)
	ServeHost(ctx context.Context, host string, stream protocol.Stream[protocol.Report, protocol.Orders]) error
	// RefuseHost notes a member's attempt to connect with another protocol.
	RefuseHost(host string, why protocol.Mismatch)
}

// A Server is the controller's end of every link.
type Server struct {
	Cluster Cluster
	// API takes the calls that hosts forward.
	API       http.Handler
	Authority *pki.Authority
	// Lifetime is that of the certificates that it issues.
	Lifetime time.Duration
}

// A member is the host that has made a request.
type member struct {
	host     model.Host
	key      ed25519.PublicKey
	response *http.ResponseController
}

type memberKey struct{}

func memberOf(ctx context.Context) member { return ctx.Value(memberKey{}).(member) }

// Serve answers until ctx ends, and closes the listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener, config *tls.Config) error {
	members := http.NewServeMux()
	members.Handle(renewPath, connect.NewUnaryHandlerSimple(renewPath, s.renew, handlerOptions(maxEnrolmentBytes)))
	members.HandleFunc(api.ServicePath, s.call)
	// Every other path comes here, so that a host is told of the mismatch wherever its own protocol has the stream.
	streams := http.NewServeMux()
	streams.Handle(followPath, connect.NewBidiStreamHandler(followPath, s.follow, handlerOptions(maxReportBytes)))
	members.Handle("/", s.requireProtocol(streams))
	join := connect.NewUnaryHandlerSimple(joinPath, s.join, handlerOptions(maxEnrolmentBytes))

	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			stateBuild(w.Header())
			response := http.NewResponseController(w)
			if r.URL.Path == joinPath {
				_ = response.SetReadDeadline(time.Now().Add(callLimit)) // HTTP/2 supports it
				join.ServeHTTP(w, r)
				return
			}
			m, err := s.admit(r.Context(), r.TLS)
			if err != nil {
				api.Refuse(w, r, err)
				return
			}
			m.response = response
			members.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), memberKey{}, m)))
		}),
		TLSConfig: config, ReadHeaderTimeout: callLimit, IdleTimeout: time.Minute, MaxHeaderBytes: maxEnrolmentBytes,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	server.Protocols, server.HTTP2 = http2Settings(controllerPatience)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// admit runs for every request, since a connection may outlive its host's removal.
func (s *Server) admit(ctx context.Context, state *tls.ConnectionState) (member, error) {
	if len(state.VerifiedChains) == 0 {
		return member{}, api.Denied("this needs a host's certificate; run dacd join first")
	}
	certificate := state.VerifiedChains[0][0]
	host := pki.HostOf(certificate)
	record, known := s.Cluster.Member(host.Name, host.Enrolment)
	if host.Is(model.ControllerRole) && (!known || !slices.Equal(pki.SortRoles(record.Roles), host.Roles)) {
		// It has the authority's key, with which it could make itself any token.
		if err := s.Cluster.Enrol(ctx, host); err != nil {
			return member{}, err
		}
		record, known = host, true
	}
	if !known {
		return member{}, api.Denied("%s has been removed from the cluster; to bring it back, run dacd join there with a new token", host.Name)
	}
	if !slices.Equal(pki.SortRoles(record.Roles), host.Roles) {
		return member{}, api.Denied("%s has joined with other roles since this certificate was issued; run dacd join there with a new token", host.Name)
	}
	return member{host: host, key: certificate.PublicKey.(ed25519.PublicKey)}, nil // the authority certifies no other kind
}

func (s *Server) join(ctx context.Context, r *joinRequest) (*certificateResponse, error) {
	token, err := s.Authority.Verify(r.Token, time.Now())
	if err != nil {
		return nil, api.Denied("%w", err)
	}
	key, err := pki.RequestedKey(r.Request)
	if err != nil {
		return nil, api.Invalid("read the certificate request: %w", err)
	}
	host := model.Host{Name: r.Name, Enrolment: pki.Enrolment(key), Roles: token.Roles}
	if len(r.Roles) > 0 {
		host.Roles = pki.SortRoles(r.Roles)
	}
	for _, role := range host.Roles {
		if !slices.Contains(token.Roles, role) {
			return nil, api.Denied("the token grants %v, and not %q; get one that does, or change roles in the settings", token.Roles, role)
		}
	}
	if _, known := s.Cluster.Member(host.Name, host.Enrolment); r.Returning && !known {
		return nil, api.NotFound("this key's host was removed")
	}
	if err := s.Cluster.Enrol(ctx, host); err != nil {
		return nil, err
	}
	slog.Info("host joined", "host", host.Name, "roles", host.Roles)
	return s.issue(key, host)
}

func (s *Server) renew(ctx context.Context, _ *api.Empty) (*certificateResponse, error) {
	m := memberOf(ctx)
	return s.issue(m.key, m.host)
}

func (s *Server) issue(key ed25519.PublicKey, host model.Host) (*certificateResponse, error) {
	certificate, err := s.Authority.Issue(key, host.Name, host.Roles, time.Now().Add(s.Lifetime))
	return &certificateResponse{certificate}, err
}

// call takes the host's word for the user, and the certificate's for the host.
// The controller then decides what that user may do from a host with those roles.
func (s *Server) call(w http.ResponseWriter, r *http.Request) {
	uid, uidErr := strconv.ParseUint(r.Header.Get(uidHeader), 10, 32)
	gid, gidErr := strconv.ParseUint(r.Header.Get(gidHeader), 10, 32)
	if errors.Join(uidErr, gidErr) != nil {
		api.Refuse(w, r, api.Denied("the call does not say which user made it"))
		return
	}
	host := memberOf(r.Context()).host
	caller := api.Caller{UID: uint32(uid), GID: uint32(gid), Host: host.Name, Roles: host.Roles}
	s.API.ServeHTTP(w, r.WithContext(api.WithCaller(r.Context(), caller)))
}

func (s *Server) follow(ctx context.Context, bidi *connect.BidiStream[protocol.Report, protocol.Orders]) error {
	m := memberOf(ctx)
	stream := &servedStream{bidi: bidi}
	defer stream.close(m.response)
	slog.Info("host connected", "host", m.host.Name)
	err := s.Cluster.ServeHost(ctx, m.host.Name, stream)
	slog.Info("host disconnected", "host", m.host.Name, "reason", plain(err))
	return api.Unavailable("%w", plain(err))
}
