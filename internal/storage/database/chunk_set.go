package database

import (
	"bytes"
	"crypto/subtle"
	"iter"
)

// ChunkSet is a bitmap of a pack's chunks, by their index in the pack. It is a stored format.
type ChunkSet []byte

// Set adds a chunk to the set.
func (s *ChunkSet) Set(index int) {
	s.grow(index/8 + 1)
	(*s)[index/8] |= 1 << (index % 8)
}

// Has reports whether a chunk is in the set.
func (s ChunkSet) Has(index int) bool { return index/8 < len(s) && s[index/8]&(1<<(index%8)) != 0 }

// Merge adds the chunks of another set.
func (s *ChunkSet) Merge(other ChunkSet) {
	s.grow(len(other))
	for i, bits := range other {
		(*s)[i] |= bits
	}
}

// All iterates over the set's chunks, in order.
func (s ChunkSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for index := range len(s) * 8 {
			if s.Has(index) && !yield(index) {
				return
			}
		}
	}
}

// xor returns the chunks that are in exactly one of two sets. An empty result has no bytes.
func (s ChunkSet) xor(other ChunkSet) ChunkSet {
	if len(s) < len(other) {
		s, other = other, s
	}
	result := bytes.Clone(s)
	subtle.XORBytes(result, s, other)
	return bytes.TrimRight(result, "\x00")
}

func (s *ChunkSet) grow(size int) {
	if missing := size - len(*s); missing > 0 {
		*s = append(*s, make([]byte, missing)...)
	}
}
