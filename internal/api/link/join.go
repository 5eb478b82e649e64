package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"connectrpc.com/connect"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/pki"
	"dataaccelerator/internal/model"
)

// joinPatience covers a controller that is restarting.
const joinPatience = 30 * time.Second

// Join trades a token for a certificate, and stores that. The token is sent only
// to a server that has proved to be its controller. Empty roles mean all of the
// token's. A join that was interrupted can be repeated.
func Join(ctx context.Context, id *pki.Identity, token pki.Token, name string, roles []model.Role) error {
	request := joinRequest{Token: token.Text(), Name: name, Roles: roles}
	_, request.Returning = id.Host()
	var err error
	request.Request, err = id.Request()
	if err != nil {
		return err
	}
	response, err := askToJoin(ctx, token, &request)
	if request.Returning && api.IsNotFound(err) {
		// The old key would make the certificates from before the removal good again.
		if err := id.Reset(); err != nil {
			return err
		}
		return Join(ctx, id, token, name, roles)
	}
	if err != nil {
		return fmt.Errorf("join the controller at %q: %w", token.Controller, plain(err))
	}
	membership := pki.Membership{Authority: token.Authority, Controller: token.Controller, Others: token.Others, Token: token.Digest()}
	return id.Accept(response.Certificate, membership)
}

func askToJoin(ctx context.Context, token pki.Token, request *joinRequest) (*certificateResponse, error) {
	web := newHTTPClient(func(ctx context.Context) (net.Conn, error) {
		return dialLeader(ctx, token.Authority.ClientTLS(), pki.Membership{Controller: token.Controller, Others: token.Others}.Controllers())
	})
	defer web.CloseIdleConnections()
	client := connect.NewClient[joinRequest, certificateResponse](web, leaderURL+joinPath, clientOptions(maxEnrolmentBytes))
	for started, failures := time.Now(), 0; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, callLimit)
		response, err := client.CallUnary(attempt, connect.NewRequest(request))
		cancel()
		if err == nil {
			return response.Msg, nil
		}
		answered := connect.IsWireError(err) && connect.CodeOf(err) != connect.CodeUnavailable
		if answered || errors.Is(err, pki.ErrWrongServer) || ctx.Err() != nil {
			return nil, err
		}
		if time.Since(started) > joinPatience {
			return nil, fmt.Errorf("%w; check that dacd runs there, and that this host can reach that port", plain(err))
		}
		if failures == 0 {
			slog.Warn("waiting for the controller", "error", plain(err))
		}
		pause(ctx, failures)
	}
}
