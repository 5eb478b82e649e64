package protocol

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"

	"dataaccelerator/internal/model"
	"dataaccelerator/test/seeded"

	"pgregory.net/rapid"
)

func TestTheCodecAgreesWithEncodingJSON(t *testing.T) {
	seeded.Use(t, 10)
	t.Run("orders", rapid.MakeCheck(checkCodec[Orders]))
	t.Run("reports", rapid.MakeCheck(checkCodec[Report]))
}

var messages = rapid.MakeConfig{
	Types: map[reflect.Type]*rapid.Generator[any]{
		reflect.TypeFor[json.RawMessage](): rapid.SampledFrom([]json.RawMessage{nil, []byte(`{"a": ["<", 1]}`)}).AsAny(),
		reflect.TypeFor[time.Time]():       rapid.SampledFrom([]time.Time{{}, time.Unix(1e9, 1).UTC()}).AsAny(),
	},
	// An error may quote a file's name, which need not be UTF-8.
	Kinds: map[reflect.Kind]*rapid.Generator[any]{
		reflect.String: rapid.SampledFrom([]string{"", "a", "A", "<\u2028\"\n>", "caf\xe9"}).AsAny(),
	},
}

type encodingJSON struct{}

func (encodingJSON) Marshal(message any) ([]byte, error)      { return json.Marshal(message) }
func (encodingJSON) Unmarshal(data []byte, message any) error { return json.Unmarshal(data, message) }

type codec interface {
	Marshal(any) ([]byte, error)
	Unmarshal([]byte, any) error
}

func checkCodec[Message any](t *rapid.T) {
	message := rapid.MakeCustom[Message](messages).Draw(t, "message")
	carry := func(from, to codec) (arrived Message) {
		data, err := from.Marshal(message)
		if err == nil {
			err = to.Unmarshal(data, &arrived)
		}
		if err != nil {
			t.Fatalf("from %T to %T: %v", from, to, err)
		}
		return arrived
	}
	want := carry(encodingJSON{}, encodingJSON{})
	for _, ends := range [][2]codec{{Codec{}, encodingJSON{}}, {encodingJSON{}, Codec{}}} {
		if got := carry(ends[0], ends[1]); !reflect.DeepEqual(got, want) {
			t.Fatalf("from %T to %T it arrives as %+v, want %+v", ends[0], ends[1], got, want)
		}
	}
}

func TestEachHostGetsItsOwnOrdersFromSharedEncodings(t *testing.T) {
	usual := Task{TaskID: TaskID{Buffer: "a", Action: model.Attach}, Mount: &MountTask{Job: Job{Token: "1"}}}
	gauge, retry, other := usual, usual, usual
	gauge.Mount = &MountTask{Gauge: true}
	retry.Attempt = 2
	other.Buffer = "b"
	type tasks = map[model.ID][]Task
	makeOrders := func() map[string]*Orders {
		return map[string]*Orders{
			"usual":       {Tasks: tasks{"a": {usual}}},
			"the same":    {Tasks: tasks{"a": {usual}}},
			"merged":      {Tasks: tasks{"a": {usual}}},
			"gauge":       {Tasks: tasks{"a": {gauge}}},
			"retry":       {Tasks: tasks{"a": {retry}}},
			"two tasks":   {Tasks: tasks{"a": {usual, retry}}},
			"two buffers": {Tasks: tasks{"a": {usual}, "b": {other}}},
			"a cancel":    {Tasks: tasks{"a": {usual}, "b": nil}},
			"whole":       {Tasks: tasks{"a": {usual}}, Whole: true},
		}
	}
	shared, plain := makeOrders(), makeOrders()
	ShareEncodings(shared)
	for _, all := range []map[string]*Orders{shared, plain} {
		all["merged"].Merge(&Orders{Tasks: tasks{"b": {other}}})
	}
	for host, want := range plain {
		var got Orders
		data, err := Codec{}.Marshal(shared[host])
		if err := errors.Join(err, json.Unmarshal(data, &got)); err != nil || !reflect.DeepEqual(&got, want) {
			t.Errorf("%s gets %s, %v", host, data, err)
		}
		clear(data)
	}
}
