package overlay

import (
	"hash/maphash"

	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// blockSize is how much of a file is read at a time. It is also the unit in which a last pass resends a large file.
const blockSize = 256 << 10

var hashSeed = maphash.MakeSeed()

func hashPath(path string) uint64 { return maphash.String(hashSeed, path) }

// passRecord says where a first pass put things in its stream. The last pass, for which the guest is frozen, can then
// refer to those ranges instead of sending the same bytes again.
type passRecord struct {
	id string
	// number is the first pass's scan number in the history.
	number uint32
	// entries has the entries that were sent with their content, by inode.
	entries map[uint64]sentEntry
	// blocks has the content of the files that are larger than one block.
	blocks map[blockKey]sentBlock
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
	contentHash uint64
	frames      layerstream.Range
}

func newPassRecord(id string, number uint32) *passRecord {
	return &passRecord{
		id:      id,
		number:  number,
		entries: map[uint64]sentEntry{},
		blocks:  map[blockKey]sentBlock{},
	}
}

// framesSince returns the range of the stream from start up to what has been written so far.
func (s *scanner) framesSince(start int64) layerstream.Range {
	return layerstream.Range{Start: start, End: s.out.Offset()}
}

// recordEntry records, in a first pass, that the frames from start onward are an entry and its content.
func (s *scanner) recordEntry(inode uint64, path string, start int64) {
	if s.recording != nil {
		s.recording.entries[inode] = sentEntry{pathHash: hashPath(path), frames: s.framesSince(start)}
	}
}

// findInFirstPass returns the frames in which the first pass sent an entry, unless it has changed or moved since.
// changedIn is the number of the first scan that found the file as it is now.
func (s *scanner) findInFirstPass(inode uint64, path string, changedIn uint32) (layerstream.Range, bool) {
	if s.firstPass == nil || changedIn > s.firstPass.number {
		return layerstream.Range{}, false
	}
	sent, ok := s.firstPass.entries[inode]
	return sent.frames, ok && sent.pathHash == hashPath(path)
}

// writeBlock writes a block of a large file, or refers to the first pass if that sent the same bytes.
func (s *scanner) writeBlock(key blockKey, data []byte) error {
	if s.firstPass != nil {
		sent, ok := s.firstPass.blocks[key]
		if ok && sent.contentHash == maphash.Bytes(hashSeed, data) {
			delete(s.firstPass.blocks, key) // The host allows each byte of the first pass to be repeated only once.
			return s.out.Repeat(sent.frames)
		}
	}

	start := s.out.Offset()
	if err := s.out.Content(key.offset, data); err != nil {
		return err
	}
	if s.recording != nil {
		s.recording.blocks[key] = sentBlock{contentHash: maphash.Bytes(hashSeed, data), frames: s.framesSince(start)}
	}
	return nil
}
