package store

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

const (
	// lockKey names the controller that may write, for as long as its lease lasts.
	lockKey = "/dac/controller"
	// clusterKey names the cluster that the records belong to.
	clusterKey = "/dac/cluster"
)

// ErrLockLost means that another controller may be writing.
var ErrLockLost = errors.New("this controller has lost its lock in etcd, so another may have taken over; " +
	"check etcd, then start dacd again")

// External is an etcd that the site runs.
type External struct {
	Endpoints []string
	// CA, Cert and Key are PEM files. Without CA the system's authorities count.
	CA, Cert, Key string
	// Cluster and Holder name the cluster and its controller.
	Cluster, Holder string
	// Lease is how long the lock outlives a controller that is dead or cut off, in whole seconds.
	Lease time.Duration
}

// Open connects, and takes the lock on which every Commit depends. If the lock
// is lost, lost is called with ErrLockLost. Call stop last.
func (e External) Open(ctx context.Context, lost func(error)) (s *Store, stop func(), err error) {
	config, err := e.tls()
	if err != nil {
		return nil, nil, err
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: e.Endpoints, TLS: config, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second,
	})
	if err == nil {
		var release func()
		if s, release, err = e.lock(ctx, client, lost); err == nil {
			return s, func() { release(); client.Close() }, nil
		}
		client.Close()
	}
	return nil, nil, fmt.Errorf("use the etcd at %s: %w", strings.Join(e.Endpoints, ", "), err)
}

func (e External) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CA != "" {
		text, err := os.ReadFile(e.CA)
		if err != nil {
			return nil, fmt.Errorf("read etcd's ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no certificate; give etcd's authority in PEM", e.CA)
		}
	}
	if e.Cert == "" {
		return config, nil
	}
	// Each connection reads the files, so the site can renew them without a restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(e.Cert, e.Key)
		if err != nil {
			return nil, fmt.Errorf("read etcd's cert and key: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

func (e External) lock(ctx context.Context, client *clientv3.Client, lost func(error)) (s *Store, release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*e.Lease+30*time.Second)
	defer cancel()
	// The client's own calls wait for a connection, and then tell only of their deadline.
	if _, err := etcdserverpb.NewKVClient(client.ActiveConnection()).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(clusterKey)}); err != nil {
		return nil, nil, fmt.Errorf("%w; check that it runs, and the settings under [etcd]", err)
	}
	owner, err := claim(ctx, client, clusterKey, e.Cluster)
	if err != nil {
		return nil, nil, err
	}
	if owner != e.Cluster {
		return nil, nil, fmt.Errorf("it holds the records of another cluster, %q; "+
			"copy the pki directory from that cluster's controller, or use another etcd", owner)
	}
	lease, err := client.Grant(ctx, int64(e.Lease.Seconds()))
	if err != nil {
		return nil, nil, err
	}
	session, err := concurrency.NewSession(client, concurrency.WithLease(lease.ID), concurrency.WithTTL(int(lease.TTL)))
	if err != nil {
		return nil, nil, err
	}
	if err := e.awaitLock(ctx, client, lease.ID); err != nil {
		session.Close()
		return nil, nil, err
	}
	held, letGo := context.WithCancel(context.Background())
	go func() {
		if <-session.Done(); held.Err() == nil {
			lost(ErrLockLost)
		}
	}()
	s = &Store{kv: client, fence: []clientv3.Cmp{clientv3.Compare(clientv3.LeaseValue(lockKey), "=", lease.ID)}, lost: lost}
	return s, func() { letGo(); session.Close() }, nil
}

// awaitLock outwaits the lease of a controller that has died, but not a live one.
func (e External) awaitLock(ctx context.Context, client *clientv3.Client, lease clientv3.LeaseID) error {
	self := fmt.Sprintf("%s (lease %x)", e.Holder, lease)
	deadline := time.Now().Add(e.Lease + 5*time.Second)
	for waiting := false; ; waiting = true {
		holder, err := claim(ctx, client, lockKey, self, clientv3.WithLease(lease))
		switch {
		case err != nil || holder == self:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("another controller, %q, is using it; stop that one first", holder)
		case !waiting:
			slog.Info("waiting for another controller's lock to lapse", "holder", holder)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// claim sets a key unless it is set, and returns the value that it then has.
func claim(ctx context.Context, kv clientv3.KV, key, value string, options ...clientv3.OpOption) (string, error) {
	response, err := kv.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, value, options...)).Else(clientv3.OpGet(key)).Commit()
	if err != nil || response.Succeeded {
		return value, err
	}
	return string(response.Responses[0].GetResponseRange().Kvs[0].Value), nil
}
