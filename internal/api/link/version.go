package link

import (
	"net/http"
	"regexp"
	"strconv"

	"dataaccelerator/internal/api"
	"dataaccelerator/internal/api/protocol"
	"dataaccelerator/internal/base/version"
)

// Each end of a link states its build in these.
const (
	protocolHeader = "Dac-Protocol"
	releaseHeader  = "Dac-Release"
)

// firstProtocol is that of an end which states none.
const firstProtocol = 1

// releasePattern keeps what the other end says fit for logs and terminals.
var releasePattern = regexp.MustCompile(`^[\w.+~()-]{1,64}$`)

var thisBuild = protocol.Build{Protocol: protocol.Version, Release: version.String()}

func stateBuild(header http.Header) {
	header.Set(protocolHeader, strconv.Itoa(thisBuild.Protocol))
	header.Set(releaseHeader, thisBuild.Release)
}

func statedBuild(header http.Header) protocol.Build {
	build := protocol.Build{Protocol: firstProtocol}
	if number, err := strconv.Atoi(header.Get(protocolHeader)); err == nil {
		build.Protocol = number
	}
	if release := header.Get(releaseHeader); releasePattern.MatchString(release) {
		build.Release = release
	}
	return build
}

func mismatchError(host string, m protocol.Mismatch) error {
	return api.Denied("%s takes no orders, since %s", host, m)
}

// requireProtocol refuses a member of another protocol before next reads or sends anything.
func (s *Server) requireProtocol(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		theirs := statedBuild(r.Header)
		if theirs.Protocol == thisBuild.Protocol {
			next.ServeHTTP(w, r)
			return
		}
		host := memberOf(r.Context()).host.Name
		mismatch := protocol.Mismatch{Host: theirs, Controller: thisBuild}
		s.Cluster.RefuseHost(host, mismatch)
		api.Refuse(w, r, mismatchError(host, mismatch))
	})
}

// A protocolCheck is an HTTP client that reads no answer from a controller of another protocol.
type protocolCheck struct{ *Client }

func (c protocolCheck) Do(request *http.Request) (*http.Response, error) {
	stateBuild(request.Header)
	response, err := c.web.Do(request)
	if err != nil {
		return nil, err
	}
	if theirs := statedBuild(response.Header); theirs.Protocol != thisBuild.Protocol {
		response.Body.Close()
		self, _ := c.identity.Host()
		return nil, mismatchError(self.Name, protocol.Mismatch{Host: thisBuild, Controller: theirs})
	}
	return response, nil
}
