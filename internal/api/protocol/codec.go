package protocol

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"dataaccelerator/internal/model"
)

// Codec follows the rules of encoding/json, but with the library that succeeds it.
// That is faster, and the controller handles two messages for each node of a job at each step.
type Codec struct{}

// The old library's way to report errors costs a second pass over each message.
var asEncodingJSON = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// Name is the content type's last part.
func (Codec) Name() string { return "json" }

// Marshal encodes a message.
func (Codec) Marshal(message any) ([]byte, error) {
	if orders, ok := message.(*Orders); ok && orders.encoded != nil {
		data, err := orders.encoded()
		return bytes.Clone(data), err // the caller may use its memory again
	}
	return json.Marshal(message, asEncodingJSON)
}

// Unmarshal decodes a message.
func (Codec) Unmarshal(data []byte, message any) error {
	return json.Unmarshal(data, message, asEncodingJSON)
}

// ShareEncodings has orders that consist of the same task encoded once, as those for a job's nodes mostly do.
// Tasks are the same if their payloads are at one address. After this only Merge may change the orders.
func ShareEncodings(byHost map[string]*Orders) {
	encodings := map[Task]func() ([]byte, error){}
	for _, orders := range byHost {
		task, found := orders.onlyTask()
		if !found {
			continue
		}
		if encodings[task] == nil {
			encodings[task] = encodeOnce(task)
		}
		orders.encoded = encodings[task]
	}
}

func encodeOnce(task Task) func() ([]byte, error) {
	return sync.OnceValues(func() ([]byte, error) {
		return Codec{}.Marshal(&Orders{Tasks: map[model.ID][]Task{task.Buffer: {task}}})
	})
}

// onlyTask finds none if the orders hold anything else.
func (o *Orders) onlyTask() (_ Task, found bool) {
	rest := *o
	rest.Tasks = nil
	for _, tasks := range o.Tasks {
		if len(o.Tasks) == 1 && len(tasks) == 1 && reflect.ValueOf(rest).IsZero() {
			return tasks[0], true
		}
	}
	return Task{}, false
}
