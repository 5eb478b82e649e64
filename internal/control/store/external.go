package store

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// clusterKey names the cluster that the records belong to.
const clusterKey = "/dac/cluster"

// External is an etcd that the site runs.
type External struct {
	Endpoints []string
	// CA, Cert and Key are PEM files. Without CA the system's authorities count.
	CA, Cert, Key string
	Cluster       string
}

// Connect refuses an etcd that does not answer, or that is another cluster's.
func (e External) Connect(ctx context.Context) (*Election, error) {
	config, err := e.tls()
	if err != nil {
		return nil, err
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: e.Endpoints, TLS: config, Logger: zap.NewNop(),
		// gRPC also makes the timeout TCP's, so a member that has lost its power is soon left out.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 2 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: 5 * time.Second,
		})},
	})
	if err != nil {
		return nil, e.unusable(err)
	}
	election := &Election{client: client, Health: new(Health)}
	election.space = &space{
		client: client, members: e.Endpoints,
		raiseQuota: "raise --quota-backend-bytes on each of etcd's members; to keep fewer records, shorten the history setting",
	}
	if err := e.check(ctx, election); err != nil {
		client.Close()
		return nil, e.unusable(err)
	}
	return election, nil
}

func (e External) unusable(err error) error {
	return fmt.Errorf("use the etcd at %s: %w", strings.Join(e.Endpoints, ", "), err)
}

func (e External) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if e.CA != "" {
		text, err := os.ReadFile(e.CA)
		if err != nil {
			return nil, fmt.Errorf("read etcd's ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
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

func (e External) check(ctx context.Context, election *Election) error {
	const limit = 10 * time.Second
	// The client's own calls wait for a connection, and then tell only of their deadline.
	kv := etcdserverpb.NewKVClient(election.client.ActiveConnection())
	found, err := request(ctx, limit, func(ctx context.Context) (*etcdserverpb.RangeResponse, error) {
		return kv.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(clusterKey)})
	})
	if err != nil {
		return fmt.Errorf("%w (%w); check that it runs, and the settings under [etcd]", ErrAway, err)
	}
	// An etcd at its quota refuses even a write whose condition is false, so one is tried only if it is needed.
	if len(found.Kvs) > 0 {
		return e.checkOwner(string(found.Kvs[0].Value))
	}
	var claim *clientv3.TxnResponse
	err = election.space.withRoom(ctx, func() (err error) {
		claim, err = request(ctx, limit, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return election.client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(clusterKey), "=", 0)).
				Then(clientv3.OpPut(clusterKey, e.Cluster)).Else(clientv3.OpGet(clusterKey)).Commit()
		})
		return err
	})
	if election.space.exhausted && err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrAway, err)
	}
	if claim.Succeeded {
		return nil
	}
	return e.checkOwner(string(claim.Responses[0].GetResponseRange().Kvs[0].Value))
}

func (e External) checkOwner(owner string) error {
	if owner == e.Cluster {
		return nil
	}
	return fmt.Errorf("it holds the records of another cluster, %q; "+
		"copy pki/authority.json from that cluster's controller, or use another etcd", owner)
}
