package link

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/model"
)

// procedurePattern keeps users from the calls that are the host's own, such as for its orders.
var procedurePattern = regexp.MustCompile(`^` + regexp.QuoteMeta(api.ServicePath) + `[A-Za-z]{1,64}$`)

// ServeHTTP forwards a call from this host's socket. Of what the caller sent,
// only the procedure's name and the body go on.
func (c *Client) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, known := api.CallerOf(r.Context())
	if !known {
		api.Refuse(w, r, api.Denied("the daemon cannot tell who is calling"))
		return
	}
	if r.Method != http.MethodPost || !procedurePattern.MatchString(r.URL.Path) {
		http.NotFound(w, r)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, api.MaxRequestBytes))
	if err != nil {
		api.Refuse(w, r, api.Invalid("read the request, which may have up to %s: %w", model.Size(api.MaxRequestBytes), err))
		return
	}
	var reached atomic.Bool
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{WroteHeaders: func() { reached.Store(true) }})
	started := time.Now()
	status, answer, err := c.post(ctx, r.URL.Path, caller, body)
	lost := err != nil || status == http.StatusServiceUnavailable
	if lost && reached.Load() && time.Since(started) > time.Second {
		// Cut the connection, as the controller's own socket would. The client then waits its full time for the next controller.
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		api.Refuse(w, r, api.Unavailable("this host cannot reach the controller at %s: %w", c.controllers(), err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(answer) // it fails only if the caller has gone
}

func (c *Client) post(ctx context.Context, path string, caller api.Caller, body []byte) (status int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, leaderURL+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(uidHeader, strconv.FormatUint(uint64(caller.UID), 10))
	request.Header.Set(gidHeader, strconv.FormatUint(uint64(caller.GID), 10))
	response, err := c.web.Do(request)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
	return response.StatusCode, answer, err
}

// View asks for what Slurm polls for.
func (c *Client) View(ctx context.Context) (view api.View, err error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	status, answer, err := c.post(ctx, api.ServicePath+api.GetView.Name, api.Caller{}, []byte("{}"))
	if err != nil {
		return view, err
	}
	if status != http.StatusOK {
		return view, fmt.Errorf("the controller answered %d: %.200q", status, answer)
	}
	return view, json.Unmarshal(answer, &view)
}
