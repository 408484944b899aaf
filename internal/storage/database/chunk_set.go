package database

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

func (s *ChunkSet) grow(size int) {
	if missing := size - len(*s); missing > 0 {
		*s = append(*s, make([]byte, missing)...)
	}
}
