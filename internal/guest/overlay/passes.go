package overlay

import (
	"hash/maphash"

	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// blockSize is how much of a file is read at a time, and the least that a last pass sends again.
const blockSize = 256 << 10

var hashSeed = maphash.MakeSeed()

// firstPass records where a pass over a running guest put things in its stream. The last pass, for which the guest is
// frozen, then refers to those places rather than sending the same bytes again.
type firstPass struct {
	id string
	// number is the pass's number in the history.
	number uint32
	// entries has the entries that were sent whole, by inode. blocks has the content of the large files.
	entries map[uint64]sentEntry
	blocks  map[blockKey]sentBlock
	// subtrees has the directories, by inode.
	subtrees map[uint64]sentSubtree
}

type sentEntry struct {
	pathHash uint64
	frames   layerstream.Range
}

type blockKey struct {
	inode  uint64
	offset int64
}

type sentBlock struct {
	hash   uint64
	frames layerstream.Range
}

func newFirstPass(id string, number uint32) *firstPass {
	return &firstPass{
		id: id, number: number,
		entries: map[uint64]sentEntry{}, blocks: map[blockKey]sentBlock{}, subtrees: map[uint64]sentSubtree{},
	}
}

// recordEntry notes that an entry and its content have been written, from start to the end of the stream so far.
func (s *scanner) recordEntry(inode uint64, path string, start int64) {
	if s.recording != nil {
		frames := layerstream.Range{Start: start, End: s.out.Offset()}
		s.recording.entries[inode] = sentEntry{maphash.String(hashSeed, path), frames}
	}
}

// sentByFirstPass finds an entry that has not changed or moved since the first pass sent it.
// changed is the number of the scan that found the inode as it is now.
func (s *scanner) sentByFirstPass(inode uint64, path string, changed uint32) (layerstream.Range, bool) {
	if s.first == nil || changed > s.first.number {
		return layerstream.Range{}, false
	}
	sent, ok := s.first.entries[inode]
	return sent.frames, ok && sent.pathHash == maphash.String(hashSeed, path)
}

// writeBlock writes a block of a large file, or refers to the first pass if that sent the same bytes.
func (s *scanner) writeBlock(key blockKey, data []byte) error {
	if s.first != nil {
		sent, ok := s.first.blocks[key]
		if ok && sent.hash == maphash.Bytes(hashSeed, data) {
			delete(s.first.blocks, key) // the host accepts each byte of the first pass only once
			return s.out.Repeat(sent.frames)
		}
	}
	start := s.out.Offset()
	if err := s.out.Content(key.offset, data); err != nil {
		return err
	}
	if s.recording != nil {
		frames := layerstream.Range{Start: start, End: s.out.Offset()}
		s.recording.blocks[key] = sentBlock{maphash.Bytes(hashSeed, data), frames}
	}
	return nil
}
