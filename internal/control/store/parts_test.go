package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"dataaccelerator/internal/model"
)

// sized returns a record of a little over size bytes, no two stretches of which are alike.
func sized(name string, size int) *model.Buffer {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprint(&text, i, name)
	}
	return &model.Buffer{Name: name, Reason: text.String()}
}

func commit(t *testing.T, s *Store, changes ...Change) {
	t.Helper()
	must(t, s.Commit(t.Context(), changes))
}

func expect[Record any](t *testing.T, s *Store, table Table[Record], want ...*Record) {
	t.Helper()
	got, err := table.Load(t.Context(), s)
	must(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s has %d records, which are not the %d that were stored", table.prefix, len(got), len(want))
	}
}

// expectParts checks that the parts in etcd are those of these records, and no more.
func expectParts(t *testing.T, s *Store, records ...*model.Buffer) {
	t.Helper()
	parts, err := s.kv.Get(t.Context(), partsPrefix, clientv3.WithPrefix())
	must(t, err)
	got, want := 0, 0
	for _, kv := range parts.Kvs {
		got += len(kv.Value)
	}
	for _, b := range records {
		want += len(Buffers.Put("", b)[0].ValueBytes())
	}
	if got != want {
		t.Fatalf("the parts have %d bytes, and should have %d", got, want)
	}
}

// restarted returns the store that a new controller would have.
func restarted(s *Store, kv clientv3.KV) *Store {
	next := newStore(kv, s.space, new(Health))
	next.limits = s.limits
	return next
}

// checkLargeRecords takes records of that size, which etcd refuses, through their lives.
func checkLargeRecords(t *testing.T, s *Store, size int) {
	first, second, small := sized("first", size), sized("second", size/2), sized("small", 10)
	var events []model.Event
	for i := range 20 {
		events = append(events, model.Event{Number: int64(i + 1)})
	}
	events[0].Detail = second.Reason
	commit(t, s, append(Append(events), Buffers.Put("a", first), Buffers.Put("b", small))...)
	expect(t, s, Buffers, first, small)
	read, err := s.Events(t.Context(), 1, 20)
	must(t, err)
	if last, err := s.LastEvent(t.Context()); err != nil || last != 20 || len(read) != 20 || read[0].Detail != second.Reason {
		t.Errorf("read %d events, and the last is %d: %v", len(read), last, err)
	}
	commit(t, s, Audit.Delete(eventKey(1)))
	expectParts(t, s, first)

	stored, err := s.kv.Get(t.Context(), Buffers.prefix+"b")
	must(t, err)
	if want := `{"version":1,"record":` + string(encode(small)) + "}"; string(stored.Kvs[0].Value) != want {
		t.Errorf("a small record is stored as %s", stored.Kvs[0].Value)
	}

	dump, err := s.Dump(t.Context())
	must(t, errors.Join(err, CheckDump(dump)))
	commit(t, s, Buffers.Put("a", second), Buffers.Put("b", second))
	expect(t, s, Buffers, second, second)
	expectParts(t, s, second, second)
	must(t, s.Restore(t.Context(), dump, true, func(*model.Buffer) bool { return true }))
	expect(t, s, Buffers, first, small)
	expectParts(t, s, first)

	commit(t, s, append(Buffers.Delete("a"), History.Put("a", second)...))
	expect(t, s, Buffers, small)
	expect(t, s, History, second)
	expectParts(t, s, second)
	commit(t, s, History.Put("a", small))
	expect(t, s, History, small)
	expectParts(t, s)
}

func TestRecordsPassTheLimitsOfAnEmbeddedEtcd(t *testing.T) {
	checkLargeRecords(t, start(t, Embedded{MaxRequestBytes: 8 << 10, MaxOperations: 2}), 40<<10)
}

func TestRecordsPassTheLimitsOfAnExternalEtcd(t *testing.T) {
	// A request of a mebibyte is refused by gRPC, and a smaller one by etcd itself.
	term := campaign(t, startEtcd(t, "--max-request-bytes", "100000", "--max-txn-ops", "3"), "only", nil)
	checkLargeRecords(t, term.Store, 1200<<10)

	_, err := term.kv.Delete(t.Context(), leaderKey)
	must(t, err)
	if err := term.Commit(t.Context(), []Change{Buffers.Put("late", sized("late", 300<<10))}); !errors.Is(err, ErrDeposed) {
		t.Errorf("a write without the lease gave %v", err)
	}
	expectParts(t, term.Store)
}

// A failingKV fails every transaction after a number of them.
type failingKV struct {
	clientv3.KV
	left int
}

func (kv *failingKV) Txn(ctx context.Context) clientv3.Txn {
	kv.left--
	if kv.left < 0 {
		return failedTxn{}
	}
	return kv.KV.Txn(ctx)
}

type failedTxn struct{}

func (t failedTxn) If(...clientv3.Cmp) clientv3.Txn      { return t }
func (t failedTxn) Then(...clientv3.Op) clientv3.Txn     { return t }
func (t failedTxn) Else(...clientv3.Op) clientv3.Txn     { return t }
func (failedTxn) Commit() (*clientv3.TxnResponse, error) { return nil, errors.New("cut off") }

func TestACrashLeavesARecordWholeAndNoOtherParts(t *testing.T) {
	s := start(t, Embedded{})
	s.limits = limits{bytes: 2000, operations: 2}
	before, large, small := sized("before", 3000), sized("large", 3000), sized("small", 10)
	for name, change := range map[string]Change{
		"rewrite": Buffers.Put("a", large),
		"shrink":  Buffers.Put("a", small),
		"release": append(Buffers.Delete("a"), History.Put("a", large)...),
	} {
		for step, finished := 0, false; !finished; step++ {
			commit(t, restarted(s, s.kv), Buffers.Put("a", before), History.Delete("a"))
			finished = restarted(s, &failingKV{s.kv, step}).Commit(t.Context(), []Change{change}) == nil

			next := restarted(s, s.kv)
			active, err := Buffers.Load(t.Context(), next)
			must(t, err)
			released, err := History.Load(t.Context(), next)
			must(t, err)
			found := append(active, released...)
			if len(found) != 1 || finished && found[0].Name == before.Name {
				t.Fatalf("%s, after %d transactions: found %d records", name, step, len(found))
			}
			commit(t, next, Hosts.Delete("any"))
			if found[0].Name == small.Name {
				found = nil
			}
			expectParts(t, next, found...)
		}
	}
}

func TestARecordThatLacksAPartIsRefused(t *testing.T) {
	s := start(t, Embedded{})
	s.limits.bytes = 2000
	commit(t, s, Buffers.Put("a", sized("a", 5000)))
	parts, err := s.kv.Get(t.Context(), partsPrefix, clientv3.WithPrefix())
	must(t, err)
	_, err = s.kv.Delete(t.Context(), string(parts.Kvs[1].Key))
	must(t, err)
	if _, err := Buffers.Load(t.Context(), s); err == nil || !strings.Contains(err.Error(), "missing or changed") {
		t.Errorf("got %v", err)
	}
}

// A narrowKV refuses an answer with more than a few values, as gRPC refuses one that is too long.
type narrowKV struct{ clientv3.KV }

func (kv narrowKV) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	response, err := kv.KV.Get(ctx, key, options...)
	if err == nil && len(response.Kvs) > 2 {
		return nil, status.Error(codes.ResourceExhausted, "grpc: received message larger than max")
	}
	return response, err
}

func TestPagesShrinkToWhatAnAnswerHolds(t *testing.T) {
	s := start(t, Embedded{})
	s.limits.bytes = 2000
	records := []*model.Buffer{sized("a", 10), sized("b", 9000), sized("c", 10), sized("d", 10)}
	for _, b := range records {
		commit(t, s, Buffers.Put(b.Name, b))
	}
	expect(t, restarted(s, narrowKV{s.kv}), Buffers, records...)
}

func TestTheSplitFormatOpens(t *testing.T) {
	s := start(t, Embedded{})
	whole, err := os.ReadFile(filepath.Join("testdata", "job-v1.json"))
	must(t, err)
	want, err := Buffers.decode(whole)
	must(t, err)
	text, err := os.ReadFile(filepath.Join("testdata", "split-v2.json"))
	must(t, err)
	var keys map[string]string
	must(t, json.Unmarshal(text, &keys))
	for key, value := range keys {
		_, err := s.kv.Put(t.Context(), key, value)
		must(t, err)
	}
	commit(t, s, Hosts.Delete("any")) // the first commit must not take the parts for leftovers
	expect(t, s, Buffers, want)
}
