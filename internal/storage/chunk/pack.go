package chunk

import (
	"encoding/binary"
	"iter"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// A pack's object has these parts, in order. Numbers are little-endian.
//
//   - The header: packMagic, and the ID of the pack's key.
//   - The encrypted chunks, one after another.
//   - The table of contents. Each row is a chunk's ID and its encrypted size in 4 bytes.
//   - The size of the table, in 4 bytes.
//
// The database keeps a copy of the table in Pack.Contents.
const (
	packMagic = "PDKPACK1"
	rowSize   = len(ID{}) + 4

	// targetPackSize is the size at which a pack is finished.
	targetPackSize = 8 << 20
	// packDir is the bucket's directory of packs.
	packDir = "packs"
)

func objectName(packID string) string {
	return packDir + "/" + packID[len(packID)-2:] + "/" + packID
}

func packHeader(keyID string) []byte { return []byte(packMagic + keyID) }

// appendTrailer appends the parts of a pack that follow its chunks.
func appendTrailer(object []byte, pack *database.Pack) []byte {
	object = append(object, pack.Contents...)
	return binary.LittleEndian.AppendUint32(object, uint32(len(pack.Contents)))
}

// location says where a chunk is stored.
type location struct {
	pack *database.Pack
	// row is the chunk's position in the pack's table of contents, and its bit in a database.ChunkSet.
	row int32
	// offset and length give the chunk's bytes in the pack's object.
	offset uint32
	length uint32
}

// usable reports whether a new snapshot may rely on the chunk at this location.
func (l location) usable() bool { return l.pack != nil && !l.pack.Damaged }

func (l location) end() uint32 { return l.offset + l.length }

// bytesIn returns the encrypted chunk, given its pack's whole object.
func (l location) bytesIn(object []byte) []byte { return object[l.offset:][:l.length] }

func chunkCount(pack *database.Pack) int { return len(pack.Contents) / rowSize }

// chunksOf iterates over a pack's table of contents.
func chunksOf(pack *database.Pack) iter.Seq2[ID, location] {
	return func(yield func(ID, location) bool) {
		loc := location{pack: pack, offset: uint32(len(packMagic) + len(pack.Key))}
		for table := pack.Contents; len(table) >= rowSize; table = table[rowSize:] {
			loc.length = binary.LittleEndian.Uint32(table[len(ID{}):])
			if !yield(ID(table), loc) {
				return
			}
			loc.row++
			loc.offset += loc.length
		}
	}
}

// packBuilder assembles a pack's record and its object in memory.
type packBuilder struct {
	*database.Pack

	object []byte
}

func newPackBuilder(team, keyID string) *packBuilder {
	return &packBuilder{
		Pack:   &database.Pack{ID: ids.New(ids.Pack), Team: team, Key: keyID},
		object: packHeader(keyID),
	}
}

func (b *packBuilder) add(id ID, encrypted []byte) location {
	loc := location{
		pack:   b.Pack,
		row:    int32(chunkCount(b.Pack)),
		offset: uint32(len(b.object)),
		length: uint32(len(encrypted)),
	}
	b.grow(len(b.object) + len(encrypted))
	b.object = append(b.object, encrypted...)
	b.Contents = append(b.Contents, id[:]...)
	b.Contents = binary.LittleEndian.AppendUint32(b.Contents, loc.length)
	return loc
}

// grow allocates a full-size buffer as soon as the pack is no longer small, where append would copy it many times.
func (b *packBuilder) grow(size int) {
	if size <= cap(b.object) || size <= smallPackSize {
		return
	}
	capacity := max(size, targetPackSize) + targetPackSize/8
	b.object = append(make([]byte, 0, capacity), b.object...)
}

// finish completes the object. No chunk may be added afterwards.
func (b *packBuilder) finish() {
	b.object = appendTrailer(b.object, b.Pack)
	b.Size = int64(len(b.object))
}
