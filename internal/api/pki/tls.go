package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// ErrWrongServer means that whoever answered is not this cluster's controller.
var ErrWrongServer = errors.New("the server is not this cluster's controller")

// ServerTLS serves with the controller's present certificate. A client that is
// joining has none, so handlers must look for a verified chain.
func (a *Authority) ServerTLS(controller *Identity) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: poolOf(a.certificate),
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			key, certificate := controller.pair()
			return &tls.Certificate{Certificate: [][]byte{certificate.Raw, a.certificate.Raw}, PrivateKey: key}, nil
		},
	}
}

// ClientTLS accepts only this authority's controller, and shows no certificate.
func (f Fingerprint) ClientTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		// The root is known only by its fingerprint, so the chain is verified here instead.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if len(chain) != 2 || fingerprintOf(chain[1]) != f {
				return fmt.Errorf("%w: it has another authority", ErrWrongServer)
			}
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: poolOf(chain[1]), DNSName: controllerName}); err != nil {
				return fmt.Errorf("%w, or a clock is wrong: %w", ErrWrongServer, err)
			}
			return nil
		},
	}
}

// ClientTLS accepts only the controller, and shows a joined host's present certificate.
func (id *Identity) ClientTLS() *tls.Config {
	config := id.Membership().Authority.ClientTLS()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		key, certificate := id.pair()
		return &tls.Certificate{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}, nil
	}
	return config
}

func poolOf(root *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(root)
	return pool
}
