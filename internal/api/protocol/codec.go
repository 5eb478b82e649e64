package protocol

import (
	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Codec follows the rules of encoding/json, but with the library that succeeds it.
// That is faster, and the controller handles two messages for each node of a job at each step.
type Codec struct{}

// The old library's way to report errors costs a second pass over each message.
var asEncodingJSON = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// Name is the content type's last part.
func (Codec) Name() string { return "json" }

// Marshal encodes a message.
func (Codec) Marshal(message any) ([]byte, error) { return json.Marshal(message, asEncodingJSON) }

// Unmarshal decodes a message.
func (Codec) Unmarshal(data []byte, message any) error {
	return json.Unmarshal(data, message, asEncodingJSON)
}
