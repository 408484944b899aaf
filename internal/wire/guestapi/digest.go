package guestapi

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
)

const digestPageSize = 4096

var zeroDigestPage [digestPageSize]byte

// Digest fingerprints a file's content, so that the guest agent can compare a live file with a stored one. It hashes
// only the pages that are not all zeros, each with its position. A hole therefore costs nothing, and equals the zeros
// that it stands for. The file's size must be compared separately.
type Digest struct {
	hash hash.Hash
	// page collects the content of the page with the number index.
	page  [digestPageSize]byte
	index int64
}

// NewDigest returns the digest of an empty file.
func NewDigest() *Digest { return &Digest{hash: sha256.New()} }

// Add takes the next part of the file. Offsets must ascend.
func (d *Digest) Add(offset int64, data []byte) {
	for len(data) > 0 {
		if index := offset / digestPageSize; index != d.index {
			d.flush()
			d.index = index
		}
		n := copy(d.page[offset%digestPageSize:], data)
		offset += int64(n)
		data = data[n:]
	}
}

func (d *Digest) flush() {
	if bytes.Equal(d.page[:], zeroDigestPage[:]) {
		return
	}
	d.hash.Write(binary.LittleEndian.AppendUint64(nil, uint64(d.index)))
	d.hash.Write(d.page[:])
	clear(d.page[:])
}

// Finish returns the digest of the current file, and starts the next file.
func (d *Digest) Finish() []byte {
	d.flush()
	sum := d.hash.Sum(nil)
	d.hash.Reset()
	return sum
}
