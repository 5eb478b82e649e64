package web

import (
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/vishvananda/netlink"

	"dataaccelerator/internal/base/text"
)

const (
	minTokenBytes = 16
	contentPolicy = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:"
)

func readToken(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if info.Mode()&0o007 != 0 || !info.Mode().IsRegular() {
		return "", fmt.Errorf("the token must be in a plain file that is closed to others; run: chmod 600 %s", path)
	}
	saved, err := os.ReadFile(path)
	token := strings.TrimSpace(string(text.Decode(saved)))
	if err == nil && len(token) < minTokenBytes {
		err = fmt.Errorf("the token has fewer than %d characters; run: openssl rand -hex 24 >%s", minTokenBytes, path)
	}
	return token, err
}

// A viewer says whose paths and job names may be shown. Slurm shows everybody the rest.
type viewer func(owner uint32) bool

func (s *Server) guarded(serve func(http.ResponseWriter, *http.Request, viewer)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Cache-Control", "no-store")
		_, given, basic := r.BasicAuth()
		if !basic {
			given = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		}
		switch {
		case s.token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(s.token)) == 1:
			serve(w, r, func(uint32) bool { return true })
		case s.token != "":
			w.Header().Set("WWW-Authenticate", `Basic realm="Data Accelerator"`)
			http.Error(w, "give the token as the password, with any user name, or as a bearer token", http.StatusUnauthorized)
		case !namesLoopback(r.Host): // another site's name can be made to lead here
			http.Error(w, "without a token, this page is only at localhost; set token_file under [status]", http.StatusForbidden)
		default:
			uid, known := localUser(r)
			serve(w, r, func(owner uint32) bool { return known && (uid == owner || s.IsOperator(uid)) })
		}
	}
}

func namesLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// localUser asks the kernel who owns the other end of a connection on loopback.
func localUser(r *http.Request) (uid uint32, known bool) {
	const established = 1 // a socket that has closed belongs to uid 0
	peer, err := net.ResolveTCPAddr("tcp", r.RemoteAddr)
	if err != nil {
		return 0, false
	}
	own := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	socket, err := netlink.SocketGet(peer, own)
	if err != nil {
		return 0, false
	}
	open := socket.State == established && socket.INode != 0
	// The lookup matches the ports alone.
	sameEnds := socket.ID.Source.Equal(peer.IP) && socket.ID.Destination.Equal(own.IP)
	if !open || !sameEnds {
		return 0, false
	}
	return socket.UID, true
}
