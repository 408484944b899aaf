package snapshot

import (
	"cmp"
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// Searching, comparing and copying entries needs few of their fields, so this file reads pages without decoding them.

// These are the numbers that snapshot.proto gives to fields of Page, Entry and Piece.
const (
	pageEntriesField = 1

	entryPathField      = 1
	entryModeField      = 2
	entryInodeField     = 10
	entryRemovedField   = 12
	entryUnsettledField = 15
	entryPiecesField    = 16

	pieceChunkField  = 1
	pieceLengthField = 2
)

// field is the value of a protobuf field, which is in number for a varint and in bytes for a string or a message.
type field struct {
	number uint64
	bytes  []byte
}

// fieldsOf iterates over an encoded message. Pages are authenticated, so the encoding is always well formed.
func fieldsOf(message []byte) iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for len(message) > 0 {
			number, kind, tagSize := protowire.ConsumeTag(message)
			if tagSize < 0 {
				return
			}
			var value field
			var size int
			switch rest := message[tagSize:]; kind {
			case protowire.VarintType:
				value.number, size = protowire.ConsumeVarint(rest)
			case protowire.BytesType:
				value.bytes, size = protowire.ConsumeBytes(rest)
			default:
				size = protowire.ConsumeFieldValue(number, kind, rest)
			}
			if size < 0 || !yield(number, value) {
				return
			}
			message = message[tagSize+size:]
		}
	}
}

// typicalEntrySize is the size of a small file's entry with a short path.
const typicalEntrySize = 100

// rawEntry is an entry that is still encoded.
type rawEntry struct {
	encoded []byte
	path    []byte
}

func splitPage(page []byte) []rawEntry {
	entries := make([]rawEntry, 0, min(len(page), maxPageSize)/typicalEntrySize)
	for number, value := range fieldsOf(page) {
		if number == pageEntriesField {
			entries = append(entries, rawEntry{encoded: value.bytes, path: pathOf(value.bytes)})
		}
	}
	return entries
}

func pathOf(entry []byte) []byte {
	for number, value := range fieldsOf(entry) {
		if number == entryPathField {
			return value.bytes
		}
	}
	return nil
}

func (e rawEntry) decode() (*snapshotpb.Entry, error) {
	entry := &snapshotpb.Entry{}
	if err := proto.Unmarshal(e.encoded, entry); err != nil {
		return nil, fmt.Errorf("decode an entry of the file tree: %w", err)
	}
	return entry, nil
}

// comparePaths orders paths as a tree does: depth-first, with names sorted by their bytes.
func comparePaths(a, b []byte) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}
