package lab

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"dataaccelerator/internal/base/files"
)

// One key serves etcd's members and clients, and its certificate is its own authority.
const (
	etcdCert   = "/etc/dac/etcd.crt"
	etcdKey    = "/etc/dac/etcd.key"
	etcdHealth = "http://127.0.0.1:2381"
	// authorityFile, in a controller's state directory, makes it one of this cluster's.
	authorityFile = "pki/authority.json"
)

// Etcd is needed only by a lab of three controllers.
var Etcd = Program{"etcd", "etcd-server"}

func (s Spec) replicated() bool { return s.Controllers == 3 }

func (s Spec) etcdMembers() []host { return s.hosts()[:s.Controllers] }

func etcdURL(h host, port string) string { return "https://" + clusterNetwork.address(h) + ":" + port }

func (s Spec) etcdSettings() table {
	if !s.replicated() {
		return table{}
	}
	var endpoints []string
	for _, h := range s.etcdMembers() {
		endpoints = append(endpoints, etcdURL(h, "2379"))
	}
	return table{"endpoints": endpoints, "ca": etcdCert, "cert": etcdCert, "key": etcdKey}
}

func (s Spec) etcdService(h host) service {
	var peers []string
	for _, member := range s.etcdMembers() {
		peers = append(peers, member.name+"="+etcdURL(member, "2380"))
	}
	return service{name: "etcd", command: always("etcd", "--name", h.name, "--data-dir", "/var/spool/etcd",
		"--initial-cluster", strings.Join(peers, ","), "--listen-metrics-urls", etcdHealth, "--auto-compaction-retention", "1h",
		"--listen-peer-urls", etcdURL(h, "2380"), "--initial-advertise-peer-urls", etcdURL(h, "2380"),
		"--listen-client-urls", etcdURL(h, "2379"), "--advertise-client-urls", etcdURL(h, "2379"),
		"--client-cert-auth", "--trusted-ca-file", etcdCert, "--cert-file", etcdCert, "--key-file", etcdKey,
		"--peer-client-cert-auth", "--peer-trusted-ca-file", etcdCert, "--peer-cert-file", etcdCert, "--peer-key-file", etcdKey)}
}

func etcdIsHealthy() bool {
	response, err := (&http.Client{Timeout: time.Second, Transport: new(http.Transport)}).Get(etcdHealth + "/health")
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (l *Lab) makeEtcdKey() error {
	if !l.replicated() {
		return nil
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "etcd"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, h := range l.etcdMembers() {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(clusterNetwork.address(h)))
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	return errors.Join(err,
		os.WriteFile(l.path(filepath.Base(etcdCert)), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
		os.WriteFile(l.path(filepath.Base(etcdKey)), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}

func (l *Lab) addEtcdKey(b *rootBuilder) {
	for _, path := range []string{etcdCert, etcdKey} {
		var text []byte
		b.step(path, func(string) (err error) {
			text, err = os.ReadFile(l.path(filepath.Base(path)))
			return err
		})
		b.file(path, string(text), 0o600)
	}
}

// copyAuthority gives a further controller the first one's authority.
func (l *Lab) copyAuthority(ctx context.Context, h host) error {
	if err := l.awaitDaemon(ctx, controller); err != nil {
		return err
	}
	text, err := os.ReadFile(l.hostPath(controller, "dac", authorityFile))
	if err != nil {
		return err
	}
	path := l.hostPath(h, "dac", authorityFile)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), files.Replace(path, text, 0o600))
}
