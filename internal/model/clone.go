package model

import (
	"encoding/json"
	"fmt"
)

// Clone returns a record as it would read back from the store. The two share no memory.
func Clone[Record any](record *Record) *Record {
	clone, _ := CloneWithSize(record)
	return clone
}

// CloneWithSize also returns about the bytes that the record takes in the store.
func CloneWithSize[Record any](record *Record) (*Record, Size) {
	clone := new(Record)
	data, err := json.Marshal(record)
	if err == nil {
		err = json.Unmarshal(data, clone)
	}
	if err != nil {
		panic(fmt.Sprintf("a %T does not survive storage: %v", record, err))
	}
	return clone, Size(len(data))
}
