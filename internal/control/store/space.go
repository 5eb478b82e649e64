package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"dataaccelerator/internal/model"
)

// etcd keeps every revision of a key until it is compacted, and its file keeps its size until it is defragmented.
// When the file reaches the quota, etcd raises an alarm. That refuses every put and lease until it is disarmed.

const (
	// defaultQuota is etcd's. Before version 3.6 it does not tell a client of another.
	defaultQuota = 2 << 30
	// keyOverhead is what etcd charges for a key, beside its bytes.
	keyOverhead = 256
	// compactionsPerQuota sets how much is written between two compactions: 64 MiB, at the default quota.
	compactionsPerQuota = 32
	// reclaimLimit is how long a compaction, or one member's defragmentation, may take.
	reclaimLimit = 5 * time.Minute
)

// A space keeps one etcd below its quota. Only quota and usage may be called during another call.
type space struct {
	client *clientv3.Client
	// members holds the endpoint of each. An embedded etcd has one, which is empty.
	members []string
	// disk is nil unless etcd is embedded.
	disk *disk
	// raiseQuota tells an administrator how to get more room.
	raiseQuota string

	// knownQuota is what etcd has said, or else zero.
	knownQuota atomic.Int64
	// sizeAtAlarm stands for an unknown quota in messages only. An alarm outlasts a defragmentation, so it may be far too low.
	sizeAtAlarm int64
	// written counts the bytes since the last compaction.
	written int64
	// exhausted means that a recovery did not make room, and that no whole commit or election has succeeded since.
	exhausted bool
	// recovered is when the log last told of a recovery.
	recovered time.Time
	// warned means that the log has a failure of routine maintenance, and none has succeeded since.
	warned bool
}

func (s *space) quota() int64 { return cmp.Or(s.knownQuota.Load(), defaultQuota) }

func (s *space) due() bool { return s.written >= s.quota()/compactionsPerQuota }

func (s *space) status(ctx context.Context, member string) (*clientv3.StatusResponse, error) {
	status, err := request(ctx, attemptLimit, func(ctx context.Context) (*clientv3.StatusResponse, error) {
		return s.client.Status(ctx, member)
	})
	if err == nil && status.DbSizeQuota > 0 {
		s.knownQuota.Store(status.DbSizeQuota)
	}
	return status, err
}

// usage returns the status of the first member that answers.
func (s *space) usage(ctx context.Context) (status *clientv3.StatusResponse, err error) {
	for _, member := range s.members {
		status, err = s.status(ctx, member)
		if err == nil {
			break
		}
	}
	return status, err
}

// maintain compacts, unless a reader needs the earlier revisions, and defragments a file that is largely empty.
// It leaves a shared etcd to the site, since a compaction takes the history of every client's keys.
// A failure costs no write, so it is only logged.
func (s *space) maintain(ctx context.Context, beingRead func() bool) {
	revision, shared, err := s.survey(ctx)
	if beingRead() { // a read that starts after this has the revision, or a later one
		return
	}
	s.written = 0
	if err == nil && !shared {
		// The compaction ends in the background, so what it frees counts the next time.
		wasteful := func(status *clientv3.StatusResponse) bool { return status.DbSize-status.DbSizeInUse > s.quota()/4 }
		err = errors.Join(s.defragment(ctx, wasteful), s.compact(ctx, revision))
	}
	if err != nil && !s.warned && ctx.Err() == nil {
		slog.Warn("cannot reclaim room in etcd; it may reach its quota", "error", err)
	}
	s.warned = err != nil
}

// survey returns the present revision, and whether etcd may hold another program's keys.
func (s *space) survey(ctx context.Context) (revision int64, shared bool, _ error) {
	response, err := request(ctx, requestLimit, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).Then(
			clientv3.OpGet("\x00", clientv3.WithRange(rootPrefix), clientv3.WithCountOnly()),
			clientv3.OpGet(clientv3.GetPrefixRangeEnd(rootPrefix), clientv3.WithFromKey(), clientv3.WithCountOnly()),
		).Commit()
	})
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		return 0, true, nil
	}
	if err != nil {
		return 0, false, err
	}
	others := response.Responses[0].GetResponseRange().Count + response.Responses[1].GetResponseRange().Count
	return response.Header.Revision, others > 0, nil
}

func (s *space) compact(ctx context.Context, revision int64, options ...clientv3.CompactOption) error {
	_, err := request(ctx, reclaimLimit, func(ctx context.Context) (*clientv3.CompactResponse, error) {
		return s.client.Compact(ctx, revision, options...)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compact: %w", err)
	}
	return nil
}

// defragment takes the members one at a time, since each answers nobody meanwhile. It passes over those that are down.
func (s *space) defragment(ctx context.Context, worthwhile func(*clientv3.StatusResponse) bool) (failure error) {
	for _, member := range s.members {
		status, err := s.status(ctx, member)
		if err != nil || !worthwhile(status) {
			continue
		}
		if err := s.defragmentMember(ctx, member, status.DbSizeInUse); err != nil {
			failure = fmt.Errorf("defragment: %w", err)
		}
	}
	return failure
}

func (s *space) defragmentMember(ctx context.Context, member string, liveBytes int64) error {
	if s.disk != nil {
		return s.disk.defragment(ctx, liveBytes)
	}
	ctx, cancel := context.WithTimeout(ctx, reclaimLimit)
	defer cancel()
	_, err := s.client.Defragment(ctx, member)
	return err
}

// withRoom runs a write that can be repeated. If etcd is at its quota, it reclaims room and runs it again.
func (s *space) withRoom(ctx context.Context, write func() error) error {
	if err := write(); !errors.Is(err, rpctypes.ErrNoSpace) {
		return err
	}
	reclaimErr := s.reclaim(ctx)
	// Even after a failure there may be room, if the site has made some.
	disarmErr := s.disarm(ctx)
	err := write()
	if errors.Is(err, rpctypes.ErrNoSpace) {
		s.exhausted = true
		return s.explain(cmp.Or(reclaimErr, disarmErr))
	}
	if err == nil && !s.exhausted && time.Since(s.recovered) > time.Hour {
		s.recovered = time.Now()
		slog.Warn("etcd had reached its quota; its old revisions were dropped, and its alarm is disarmed")
	}
	return err
}

// reclaim treats a shared etcd like our own, because the alarm has stopped its other clients too, and nothing less ends it.
func (s *space) reclaim(ctx context.Context) error {
	status, err := s.usage(ctx)
	if err != nil {
		return err
	}
	s.sizeAtAlarm = status.DbSize
	s.written = 0
	compactErr := s.compact(ctx, status.Header.Revision, clientv3.WithCompactPhysical())
	// A file that is full of live data is not copied again at every retry.
	worthwhile := func(status *clientv3.StatusResponse) bool {
		return !s.exhausted || status.DbSize-status.DbSizeInUse > status.DbSize/16
	}
	return cmp.Or(compactErr, s.defragment(ctx, worthwhile))
}

// disarm leaves any other kind of alarm, such as that for corruption, to the site.
func (s *space) disarm(ctx context.Context) error {
	list, err := request(ctx, requestLimit, s.client.AlarmList)
	if err != nil {
		return fmt.Errorf("list the alarms: %w", err)
	}
	for _, alarm := range list.Alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		_, err := request(ctx, requestLimit, func(ctx context.Context) (*clientv3.AlarmResponse, error) {
			return s.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm))
		})
		if err != nil {
			return fmt.Errorf("disarm the alarm: %w", err)
		}
	}
	return nil
}

// explain says why etcd is still at its quota. The error is that of the recovery, or nil.
func (s *space) explain(err error) error {
	if err == nil {
		quota := model.Size(cmp.Or(s.knownQuota.Load(), s.sizeAtAlarm))
		return &fault{cause: "quota", problem: fmt.Sprintf("live data fills etcd's quota of %s", quota), fix: s.raiseQuota}
	}
	f := &fault{
		cause: "reclaim", problem: fmt.Sprintf("etcd is at its quota, and dacd cannot reclaim room (%v)", err),
		fix: "as etcd's administrator, run etcdctl compaction with the present revision, etcdctl defrag --cluster and etcdctl alarm disarm",
	}
	if s.disk != nil {
		f.fix = s.raiseQuota
	}
	return f
}
