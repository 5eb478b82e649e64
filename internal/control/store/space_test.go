package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"dataaccelerator/internal/base/need"
)

const smallQuota = 2 << 20

// raiseAlarm fills etcd with old revisions of one key, as a client that never compacts does.
func raiseAlarm(t *testing.T, kv clientv3.KV, key string) {
	t.Helper()
	for range 10_000 {
		_, err := kv.Put(t.Context(), key, strings.Repeat("x", 100<<10))
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return
		}
		must(t, err)
	}
	t.Fatal("etcd has no quota")
}

func TestTheAlarmIsClearedAtRunTimeAndAtStart(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	e := Embedded{Dir: t.TempDir(), Quota: smallQuota}
	s, stop, err := e.Start(t.Context())
	must(t, err)
	first, second := sized("first", 10), sized("second", 10)
	raiseAlarm(t, s.kv, "/dac/filler")
	commit(t, s, Buffers.Put("a", first))
	raiseAlarm(t, s.kv, "/dac/filler")
	stop()

	s, stop, err = e.Start(t.Context())
	must(t, err)
	defer stop()
	commit(t, s, Buffers.Put("b", second))
	expect(t, s, Buffers, first, second)
}

// roomyQuota leaves room for the pages that etcd has yet to free, of which a busy machine has more.
const roomyQuota = 32 << 20

func TestRewritesNeverReachTheQuota(t *testing.T) {
	need.Patience(t)
	s := start(t, Embedded{Quota: roomyQuota})
	b := sized("a", 100<<10)
	for range 2 * roomyQuota / (100 << 10) {
		b.Serial++
		commit(t, s, Buffers.Put("a", b))
	}
	expect(t, s, Buffers, b)
	if !s.space.recovered.IsZero() {
		t.Error("etcd raised its alarm")
	}
}

func TestAFileThatIsLargelyEmptyShrinks(t *testing.T) {
	need.Patience(t)
	s := start(t, Embedded{Quota: roomyQuota})
	var deletions []Change
	for i := range 12 {
		commit(t, s, Buffers.Put(fmt.Sprint(i), sized("a", 900<<10)))
		deletions = append(deletions, Buffers.Delete(fmt.Sprint(i)))
	}
	commit(t, s, deletions...)
	for range 500 {
		commit(t, s, Buffers.Put("a", sized("a", 100<<10)))
		status, err := s.space.usage(t.Context())
		must(t, err)
		if status.DbSize < roomyQuota/4 && s.space.recovered.IsZero() {
			return
		}
	}
	t.Error("the file has kept its size")
}

func TestLiveDataThatFillsTheQuotaIsNamed(t *testing.T) {
	t.Parallel()
	need.Patience(t)
	e := Embedded{Dir: t.TempDir(), Quota: smallQuota}
	s, stop, err := e.Start(t.Context())
	must(t, err)
	var refused []Change
	for i := 0; i < 1000 && err == nil; i++ {
		refused = []Change{Buffers.Put(fmt.Sprint(i), sized("a", 200<<10))}
		err = s.Commit(t.Context(), refused)
	}
	findings := s.Examine(t.Context())
	stop()
	if !strings.Contains(fmt.Sprint(findings), "live data fills etcd's quota of 2MiB restart dacd") {
		t.Fatalf("after %v, found %v", err, findings)
	}

	e.Quota = 0
	s, stop, err = e.Start(t.Context())
	must(t, err)
	defer stop()
	commit(t, s, refused...)
	if findings := s.Examine(t.Context()); len(findings) > 0 {
		t.Errorf("with more room, found %v", findings)
	}
}

func TestAnExternalEtcdAtItsQuotaElectsAndWrites(t *testing.T) {
	e := startEtcd(t, "--quota-backend-bytes", fmt.Sprint(smallQuota))
	first := campaign(t, e, "first", nil)
	raiseAlarm(t, first.kv, "/theirs")
	must(t, putHost(t, first, "a"))
	raiseAlarm(t, first.kv, "/theirs")
	first.Resign()

	second := campaign(t, e, "second", func(Candidate) {})
	must(t, putHost(t, second, "b"))
	if hosts, err := Hosts.Load(t.Context(), second.Store); err != nil || len(hosts) != 2 {
		t.Errorf("found %v, %v", hosts, err)
	}
	if theirs, err := second.kv.Get(t.Context(), "/theirs"); err != nil || theirs.Count != 1 {
		t.Errorf("another client's key: %v", err)
	}
}

func TestOnlyAnEtcdOfOurOwnIsCompactedInGoodTime(t *testing.T) {
	term := campaign(t, startEtcd(t), "only", nil)
	theirs, err := term.kv.Put(t.Context(), "/theirs", "x")
	must(t, err)
	historyAfterWrites := func() error {
		must(t, putHost(t, term, "a"))
		term.space.written = defaultQuota
		must(t, putHost(t, term, "b"))
		_, err := term.kv.Get(t.Context(), "/theirs", clientv3.WithRev(theirs.Header.Revision))
		return err
	}
	if err := historyAfterWrites(); err != nil {
		t.Errorf("another client's history: %v", err)
	}
	_, err = term.kv.Delete(t.Context(), "/theirs")
	must(t, err)
	backup := term.snapshot()
	if err := historyAfterWrites(); err != nil {
		t.Errorf("during a read: %v", err)
	}
	backup.close()
	if err := historyAfterWrites(); !errors.Is(err, rpctypes.ErrCompacted) {
		t.Errorf("with our keys alone: %v", err)
	}
}

func TestAnAlarmThatWasLeftOnIsNotTakenForATinyQuota(t *testing.T) {
	e := startEtcd(t, "--quota-backend-bytes", fmt.Sprint(smallQuota))
	term := campaign(t, e, "only", nil)
	raiseAlarm(t, term.kv, "/dac/filler")
	// The site, or another controller, has made room but has not disarmed the alarm.
	deleted, err := term.kv.Delete(t.Context(), "/dac/filler")
	must(t, err)
	must(t, term.space.compact(t.Context(), deleted.Header.Revision, clientv3.WithCompactPhysical()))
	must(t, term.space.defragmentMember(t.Context(), e.Endpoints[0], 0))

	must(t, putHost(t, term, "first"))
	revision, err := term.Revision(t.Context())
	must(t, err)
	for range 20 {
		commit(t, term.Store, Buffers.Put("a", sized("a", 4<<10)))
	}
	if _, err := term.kv.Get(t.Context(), rootPrefix, clientv3.WithRev(revision)); err != nil {
		t.Errorf("after a few small commits: %v", err)
	}
}
