package chunk

import (
	"encoding/binary"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// A pack is packMagic, the ID of its key, sealed chunks end to end, a table of
// contents, and the size of that table in 4 bytes. The table has each chunk's
// ID and, in 4 bytes, its sealed size. Numbers are little-endian.
const (
	packMagic = "PDKPACK1"
	rowSize   = len(ID{}) + 4
	// packSize is where a pack is closed.
	packSize = 8 << 20
	// packFolder holds them all.
	packFolder = "packs"
)

func objectName(pack string) string { return packFolder + "/" + pack[len(pack)-2:] + "/" + pack }

// place is where a chunk is.
type place struct {
	pack           *database.Pack
	row            int32
	offset, length uint32
}

// rows yields a pack's chunks.
func rows(pack *database.Pack) func(yield func(ID, place) bool) {
	return func(yield func(ID, place) bool) {
		at := place{pack: pack, offset: uint32(len(packMagic) + len(pack.Key))}
		for table := pack.Contents; len(table) >= rowSize; table = table[rowSize:] {
			at.length = binary.LittleEndian.Uint32(table[len(ID{}):])
			if !yield(ID(table), at) {
				return
			}
			at.row = at.row + 1
			at.offset = at.offset + at.length
		}
	}
}

// draft is a pack that is being filled.
type draft struct {
	*database.Pack

	object []byte
}

func newDraft(team, key string) *draft {
	return &draft{Pack: &database.Pack{ID: ids.New(ids.Pack), Team: team, Key: key}, object: []byte(packMagic + key)}
}

func (d *draft) add(id ID, sealed []byte) place {
	at := place{pack: d.Pack, row: int32(len(d.Contents) / rowSize), offset: uint32(len(d.object)), length: uint32(len(sealed))}
	if need := len(d.object) + len(sealed); need > cap(d.object) && need > packSize/16 {
		d.object = append(make([]byte, 0, max(need, packSize)+packSize/8), d.object...) // once, where append would copy it many times
	}
	d.object = append(d.object, sealed...)
	d.Contents = binary.LittleEndian.AppendUint32(append(d.Contents, id[:]...), at.length)
	return at
}

func (d *draft) finish() {
	d.object = binary.LittleEndian.AppendUint32(append(d.object, d.Contents...), uint32(len(d.Contents)))
	d.Size = int64(len(d.object))
}
