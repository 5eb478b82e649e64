package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"dataaccelerator/internal/api"

	"golang.org/x/sys/unix"
)

// flood has an ordinary user call the daemon in dir from 100 loops that never pause. It returns once that user is at the limit.
func flood(ctx context.Context, dir string) (stop func(), _ error) {
	const callers, nobody = 100, 65534
	state, err := os.Open(dir) // its parents are closed to that user
	if err != nil {
		return nil, err
	}
	dial := func(context.Context, string, string) (conn net.Conn, err error) {
		var dialling sync.WaitGroup
		dialling.Go(func() {
			runtime.LockOSThread() // for good, so that the thread ends with its uid
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody); errno != 0 {
				err = errno
				return
			}
			conn, err = net.Dial("unix", fmt.Sprintf("/proc/thread-self/fd/%d/%s", state.Fd(), api.SocketName))
		})
		dialling.Wait()
		return conn, err
	}
	web := &http.Client{Transport: &http.Transport{DialContext: dial, MaxIdleConnsPerHost: callers}}
	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	refused := make(chan error, 1)
	for range callers {
		loops.Go(func() {
			for ctx.Err() == nil {
				response, err := web.Post("http://dacd/dac.v1.Service/List", "application/json", strings.NewReader("{}"))
				if err == nil {
					_, err = io.Copy(io.Discard, response.Body)
					response.Body.Close()
				}
				if err != nil || response.StatusCode == http.StatusConflict {
					select {
					case refused <- err:
					default:
					}
				}
			}
		})
	}
	stop = func() { cancel(); loops.Wait(); web.CloseIdleConnections(); state.Close() }
	select {
	case err = <-refused:
	case <-time.After(time.Minute):
		err = errors.New("the flood never met a limit")
	}
	if err != nil {
		stop()
	}
	return stop, err
}
