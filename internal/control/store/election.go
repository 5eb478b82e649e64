package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"dataaccelerator/internal/base/wait"
)

const (
	// leaderKey names the controller that may write, for as long as its lease lasts.
	leaderKey = "/dac/controller"
	// stampKey holds the term and the number of the last transaction.
	stampKey = "/dac/term"

	// leaseSeconds is how long a leader that is dead or cut off keeps its successor waiting.
	leaseSeconds = 5
	pollPause    = 200 * time.Millisecond
	// fullPause is longer, since each attempt on a full etcd compacts it.
	fullPause    = 2 * time.Second
	attemptLimit = 3 * time.Second
)

// ErrDeposed means that another controller may be writing.
var ErrDeposed = errors.New("this controller has lost its lease in etcd")

// A Candidate is a controller that can lead.
type Candidate struct {
	Name string `json:"name"`
	// Identity is the same for each start of one host's daemon.
	Identity string `json:"identity"`
	Address  string `json:"address"`
}

// An Election chooses the one controller that writes to an external etcd.
type Election struct {
	// Health learns how each attempt goes, and each term's commits. It may be replaced before the first Campaign.
	Health *Health

	client *clientv3.Client
	space  *space
	// hasLed means that a lease in this host's name is no longer known to be a dead daemon's.
	hasLed bool
}

// Close follows the last Resign.
func (e *Election) Close() { e.client.Close() }

// A Term is one controller's time as the leader.
type Term struct {
	*Store
	// Life ends with the term.
	Life context.Context
	// Number is above that of every earlier term, also of one before the records were restored.
	Number int64

	end     context.CancelCauseFunc
	session *concurrency.Session
	writes  atomic.Int64
}

// Campaign waits, through any outage, until self leads or ctx ends. Meanwhile it tells of the leader.
func (e *Election) Campaign(ctx context.Context, self Candidate, leaderIs func(Candidate)) (*Term, error) {
	for ctx.Err() == nil {
		var term *Term
		// An etcd at its quota grants no lease, so there would never be a leader to make room.
		err := e.space.withRoom(ctx, func() (err error) {
			term, err = e.stand(clientv3.WithRequireLeader(ctx), self, leaderIs)
			return err
		})
		if err == nil {
			e.space.exhausted = false
		} else {
			err = fmt.Errorf("%w: %w", ErrAway, err)
		}
		e.Health.Report(ctx, err)
		switch {
		case term != nil:
			e.hasLed = true
			return term, nil
		case e.space.exhausted:
			wait.Sleep(ctx, fullPause)
		default:
			wait.Sleep(ctx, pollPause)
		}
	}
	return nil, context.Cause(ctx)
}

// stand returns a nil Term while another leads.
func (e *Election) stand(life context.Context, self Candidate, leaderIs func(Candidate)) (*Term, error) {
	ctx, cancel := context.WithTimeout(life, attemptLimit)
	defer cancel()
	state, err := e.client.Txn(ctx).Then(clientv3.OpGet(leaderKey), clientv3.OpGet(stampKey)).Commit()
	if err != nil {
		return nil, err
	}
	if held := state.Responses[0].GetResponseRange().Kvs; len(held) > 0 {
		var leader Candidate
		if err := json.Unmarshal(held[0].Value, &leader); err != nil {
			return nil, fmt.Errorf("read %s: %w", leaderKey, err)
		}
		if leader.Identity != self.Identity {
			leaderIs(leader)
			return nil, nil
		}
		if e.hasLed {
			return nil, nil
		}
		// This daemon has its directory's lock, so the one with that lease is dead.
		if _, err := e.client.Revoke(ctx, clientv3.LeaseID(held[0].Lease)); err != nil {
			return nil, err
		}
	}
	var last, stamped int64
	if stamps := state.Responses[1].GetResponseRange().Kvs; len(stamps) > 0 {
		_, _ = fmt.Sscanf(string(stamps[0].Value), "%d.", &last) // without it, the clock decides
		stamped = stamps[0].ModRevision
	}
	lease, err := e.client.Grant(ctx, leaseSeconds)
	if err != nil {
		return nil, err
	}
	t := &Term{Number: max(last+1, time.Now().UnixMilli())}
	t.session, err = concurrency.NewSession(e.client, concurrency.WithLease(lease.ID), concurrency.WithTTL(leaseSeconds))
	if err != nil {
		return nil, err
	}
	t.Store = newStore(e.client, e.space, e.Health)
	t.term = t
	t.Life, t.end = context.WithCancelCause(life)
	won, err := e.client.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(leaderKey), "=", 0),
			clientv3.Compare(clientv3.ModRevision(stampKey), "=", stamped)).
		Then(clientv3.OpPut(leaderKey, string(encode(self)), clientv3.WithLease(lease.ID)), clientv3.OpPut(stampKey, t.stamp())).
		Commit()
	if err != nil || !won.Succeeded {
		t.Resign()
		return nil, err
	}
	go func() {
		<-t.session.Done()
		t.end(ErrDeposed)
	}()
	return t, nil
}

func (t *Term) stamp() string { return fmt.Sprintf("%019d.%019d", t.Number, t.writes.Add(1)) }

// fence makes a transaction depend on the lease. The stamp keeps one that was
// given up on, and arrives late, from undoing those that followed it.
func (t *Term) fence(operations []clientv3.Op) ([]clientv3.Cmp, []clientv3.Op) {
	stamp := t.stamp()
	return []clientv3.Cmp{
		clientv3.Compare(clientv3.LeaseValue(leaderKey), "=", t.session.Lease()),
		clientv3.Compare(clientv3.Value(stampKey), "<", stamp),
	}, append(operations, clientv3.OpPut(stampKey, stamp))
}

// Resign ends the term, and lets another lead at once.
func (t *Term) Resign() {
	t.end(nil)
	_ = t.session.Close() // otherwise the lease runs out
}
