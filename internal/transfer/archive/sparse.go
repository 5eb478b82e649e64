package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"dataaccelerator/internal/model"
	"dataaccelerator/internal/transfer/mover"
)

// The library reads GNU tar's sparse members without saying where the holes are, and does not write them.

// Where fields lie in a header block. The old GNU format has four extents there, and 21 in each block that follows.
const (
	sizeAt, typeAt, extentsAt = 124, 156, 386
	numberBytes               = 12
	extentBytes               = 2 * numberBytes
	headerExtents             = 4
	blockExtents              = 21

	// maxSparseBytes is far beyond any file system's use, and keeps sums of sizes from overflowing.
	maxSparseBytes = int64(model.PiB)
)

var errBadMap = errors.New("a sparse member's list of holes does not fit its data")

func isSparse(h *tar.Header) bool {
	if h.Typeflag == tar.TypeXGlobalHeader {
		return false
	}
	return h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.map"] != "" || h.PAXRecords["GNU.sparse.major"] != ""
}

// extentsOf takes a sparse member's map from the bytes that the library has read for h. It also returns the bytes of data that follow.
func extentsOf(h *tar.Header, headers []byte) (extents []mover.Extent, stored int64, _ error) {
	if h.Size > maxSparseBytes {
		return nil, 0, refusal(fmt.Sprintf("the sparse member %q is longer than %s; leave it out", h.Name, model.Size(maxSparseBytes)))
	}
	block, rest := ownHeader(headers)
	if block == nil {
		return nil, 0, errBadMap
	}
	stored = numberIn(block[sizeAt:])
	if size := h.PAXRecords["size"]; size != "" {
		stored = decimal(size)
	}
	var numbers []int64
	switch {
	case h.Typeflag == tar.TypeGNUSparse:
		numbers = appendOldMap(nil, block[extentsAt:][:headerExtents*extentBytes])
		for more := range slices.Chunk(rest, blockBytes) {
			numbers = appendOldMap(numbers, more[:min(len(more), blockExtents*extentBytes)])
		}
	case len(rest) > 0: // version 1 has a count and the map at the start of its data
		lines := strings.Split(string(rest), "\n")
		for _, line := range lines[1:min(int64(len(lines)), 1+2*max(decimal(lines[0]), 0))] {
			numbers = append(numbers, decimal(line))
		}
		stored -= int64(len(rest))
	default:
		for text := range strings.SplitSeq(h.PAXRecords["GNU.sparse.map"], ",") {
			numbers = append(numbers, decimal(text))
		}
	}
	var end, sum int64
	for pair := range slices.Chunk(numbers, 2) {
		if len(pair) < 2 || pair[0] < end || pair[1] < 0 || pair[1] > h.Size-pair[0] {
			return nil, 0, errBadMap
		}
		extents = append(extents, mover.Extent{Offset: pair[0], Length: pair[1]})
		end = pair[0] + pair[1]
		sum += pair[1]
	}
	if sum != stored {
		return nil, 0, errBadMap
	}
	return extents, stored, nil
}

// ownHeader steps over the headers that only describe the next one.
func ownHeader(headers []byte) (block, rest []byte) {
	for len(headers) >= blockBytes {
		block, headers = headers[:blockBytes], headers[blockBytes:]
		if kind := block[typeAt]; kind != tar.TypeXHeader && kind != tar.TypeGNULongName && kind != tar.TypeGNULongLink {
			return block, headers
		}
		size := numberIn(block[sizeAt:])
		if size < 0 || size > int64(len(headers)) {
			break
		}
		headers = headers[min(int64(len(headers)), size+(-size&(blockBytes-1))):]
	}
	return nil, nil
}

func appendOldMap(numbers []int64, fields []byte) []int64 {
	for ; len(fields) >= extentBytes && fields[0] != 0; fields = fields[extentBytes:] {
		numbers = append(numbers, numberIn(fields), numberIn(fields[numberBytes:]))
	}
	return numbers
}

// numberIn reads a field in octal, or in base 256 if its top bit is set. Like decimal, it returns -1 for nonsense.
func numberIn(field []byte) int64 {
	field = field[:numberBytes]
	if field[0] == 0x80 {
		if n := new(big.Int).SetBytes(field[1:]); n.IsInt64() {
			return n.Int64()
		}
	}
	n, err := strconv.ParseInt(cmp.Or(strings.Trim(string(field), " \x00"), "0"), 8, 64)
	if err != nil {
		return -1
	}
	return n
}

func decimal(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// writeSparse writes a member in GNU tar's sparse format 1.0, with its padding.
func writeSparse(to io.Writer, h *tar.Header, content *mover.SparseReader) error {
	// GNU tar takes the file's length from the last extent.
	extents := append(slices.Clone(content.Extents), mover.Extent{Offset: content.Size})
	list := fmt.Appendln(nil, len(extents))
	var stored int64
	for _, e := range extents {
		list = fmt.Appendf(list, "%d\n%d\n", e.Offset, e.Length)
		stored += e.Length
	}
	list = append(list, make([]byte, -len(list)&(blockBytes-1))...)

	// The library drops records with the real prefix. No clean path holds this stand-in, and records have no checksum.
	const prefix, standIn = "GNU.sparse.", "GNU//parse."
	h.PAXRecords = map[string]string{
		standIn + "major": "1", standIn + "minor": "0", standIn + "name": h.Name, standIn + "realsize": strconv.FormatInt(content.Size, 10),
	}
	h.Name = "GNUSparseFile.0/data" // for readers that do not know the format
	h.Size = int64(len(list)) + stored
	var header bytes.Buffer
	if err := tar.NewWriter(&header).WriteHeader(h); err != nil {
		return err
	}
	start := append(bytes.ReplaceAll(header.Bytes(), []byte(standIn), []byte(prefix)), list...)
	padding := make([]byte, -stored&(blockBytes-1))
	_, err := io.Copy(to, io.MultiReader(bytes.NewReader(start), &exactReader{content.Data, stored}, bytes.NewReader(padding)))
	return err
}
