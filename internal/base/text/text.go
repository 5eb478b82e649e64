// Package text turns the bytes of a file that somebody saved into text.
package text

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text in UTF-8, without a byte order mark.
// Bytes that have no mark stay as they are, since a path need not be UTF-8.
func Decode(saved []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // what is malformed is replaced, and is no error
	return decoded
}
