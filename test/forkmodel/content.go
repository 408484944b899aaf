package forkmodel

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
)

const (
	pageSize = 4096
	// pieceSize is the number of bytes that each of the helper's checksums covers.
	pieceSize = 16 * pageSize
)

// page is never changed once it is in a pages map, so copies of a model can share it.
type page [pageSize]byte

// pages holds the pages of a file or mapping by their index.
type pages map[int]*page

// pageSource returns the page with the given index, or nil for a page of zeros.
type pageSource func(index int) *page

func (p pages) at(index int) *page { return p[index] }

// write stores data at an offset. The rest of a page that is partly written comes from below.
func (p pages) write(offset int, data []byte, below pageSource) {
	for len(data) > 0 {
		index := offset / pageSize
		var changed page
		if old := below(index); old != nil {
			changed = *old
		}
		n := copy(changed[offset%pageSize:], data)
		p[index] = &changed
		offset += n
		data = data[n:]
	}
}

// drop removes the pages from first up to, but not including, end.
func (p pages) drop(first, end int) {
	maps.DeleteFunc(p, func(index int, _ *page) bool { return index >= first && index < end })
}

func read(from pageSource, offset, size int) []byte {
	data := make([]byte, size)
	for done := 0; done < size; {
		at := offset + done
		if found := from(at / pageSize); found != nil {
			copy(data[done:], found[at%pageSize:])
		}
		done += pageSize - at%pageSize
	}
	return data
}

// pagesFor returns the number of pages that size bytes occupy.
func pagesFor(size int) int { return (size + pageSize - 1) / pageSize }

// pattern returns the same bytes as fill in helper.c writes.
func pattern(size int, seed uint32) []byte {
	data := make([]byte, size)
	state := uint64(seed)
	for i := range data {
		state = state*6364136223846793005 + 1442695040888963407
		data[i] = byte(state >> 56)
	}
	return data
}

// sums returns what print_sums in helper.c prints.
func sums(data []byte) string {
	var text strings.Builder
	for piece := range slices.Chunk(data, pieceSize) {
		fmt.Fprintf(&text, " %08x", crc32.ChecksumIEEE(piece))
	}
	return text.String()
}
