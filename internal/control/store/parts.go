package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A record that is too large for one value is split. Its parts are written first, beside those of the
// version before. One write of its own key then switches to them, and the old parts are deleted.
//
//	/dac/buffers/ID                          the index
//	/dac/parts/buffers/ID/SET/0000000000     the bytes from that offset

const (
	partsPrefix = rootPrefix + "parts/"
	// splitVersion is the format of an index. The parts join to a value in the table's own format.
	splitVersion = 2
)

// indexStart is how every index begins, which spares other values a second parse.
var indexStart = fmt.Appendf(nil, `{"version":%d,`, splitVersion)

// An index stands in the place of a record that is split.
type index struct {
	Version int `json:"version"`
	// Set names the parts. It follows from their content and size, so a repeated write changes none of them.
	Set    string `json:"set"`
	SHA256 string `json:"sha256"`
}

func readIndex(value []byte) (i index, isIndex bool) {
	if !bytes.HasPrefix(value, indexStart) {
		return i, false
	}
	err := json.Unmarshal(value, &i)
	return i, err == nil && i.Set != ""
}

func digest(value []byte) string {
	sum := sha256.Sum256(value)
	return hex.EncodeToString(sum[:])
}

// partsOf begins the keys of all of a record's parts.
func partsOf(key string) string { return partsPrefix + strings.TrimPrefix(key, rootPrefix) + "/" }

func setOf(key, set string) string { return partsOf(key) + set + "/" }

// splitValue returns the writes of a value's parts, each with at most limit bytes, and their index.
func splitValue(key string, value []byte, limit int) (parts []Change, _ index) {
	i := index{Version: splitVersion, SHA256: digest(value)}
	i.Set = fmt.Sprintf("%.32s-%d", i.SHA256, limit)
	partKey := func(offset int) string { return fmt.Sprintf("%s%010d", setOf(key, i.Set), offset) }
	offset := 0
	for part := range slices.Chunk(value, limit-len(partKey(0))) {
		parts = append(parts, Change{clientv3.OpPut(partKey(offset), string(part))})
		offset += len(part)
	}
	return parts, i
}

// deleteParts returns the changes that delete a record's parts, but for the set to keep, which may be empty.
func deleteParts(key, keep string) []Change {
	all := partsOf(key)
	if keep == "" {
		return []Change{{clientv3.OpDelete(all, clientv3.WithPrefix())}}
	}
	kept := setOf(key, keep)
	return []Change{
		{clientv3.OpDelete(all, clientv3.WithRange(kept))},
		{clientv3.OpDelete(clientv3.GetPrefixRangeEnd(kept), clientv3.WithRange(clientv3.GetPrefixRangeEnd(all)))},
	}
}

// join returns the whole of the record whose key has this value.
func (s *snapshot) join(ctx context.Context, key string, value []byte) ([]byte, error) {
	i, isIndex := readIndex(value)
	if !isIndex {
		return value, nil
	}
	var whole []byte
	set := setOf(key, i.Set)
	err := s.scan(ctx, set, clientv3.GetPrefixRangeEnd(set), func(_ string, part []byte) error {
		whole = append(whole, part...)
		return nil
	})
	if err == nil && digest(whole) != i.SHA256 {
		err = fmt.Errorf("read %s: its parts under %s are missing or changed; put back a backup with dacd restore", key, set)
	}
	return whole, err
}

// findParts returns the keys that have parts, and the changes that delete those which a crash has left behind.
func (s *Store) findParts(ctx context.Context) (split map[string]bool, cleanUp []Change, _ error) {
	snapshot := s.snapshot()
	defer snapshot.close()
	split = map[string]bool{}
	sets := map[string][]string{}
	err := snapshot.scan(ctx, partsPrefix, clientv3.GetPrefixRangeEnd(partsPrefix), func(part string, _ []byte) error {
		set := path.Dir(strings.TrimPrefix(part, partsPrefix))
		key := rootPrefix + path.Dir(set)
		sets[key] = slices.Compact(append(sets[key], path.Base(set)))
		return nil
	}, clientv3.WithKeysOnly())
	if err != nil {
		return nil, nil, err
	}
	for key, found := range sets {
		record, err := snapshot.get(ctx, key)
		if err != nil {
			return nil, nil, err
		}
		var current index
		if len(record.Kvs) > 0 {
			current, split[key] = readIndex(record.Kvs[0].Value)
		}
		if !slices.Equal(found, []string{current.Set}) {
			cleanUp = append(cleanUp, deleteParts(key, current.Set)...)
		}
	}
	return split, cleanUp, nil
}
