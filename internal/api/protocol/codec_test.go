package protocol

import (
	"encoding/json"
	"flag"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTheCodecAgreesWithEncodingJSON(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "10", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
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
