package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/paddock-run/paddock/internal/storage/chunk"
)

// maxReadAheadPages is the most pages that are read at once.
const maxReadAheadPages = 32

// loadedPages has the pages of one tree that have been read so far. Several readers can share it.
type loadedPages struct {
	ids     []chunk.ID
	entries []atomic.Pointer[[]rawEntry]
}

func newLoadedPages(ids []chunk.ID) *loadedPages {
	return &loadedPages{ids: ids, entries: make([]atomic.Pointer[[]rawEntry], len(ids))}
}

// pageReader finds entries in a stored tree, and reads only the pages that it needs for that.
type pageReader struct {
	*loadedPages

	ctx    context.Context //nolint:containedctx // a reader lasts for one request, and any lookup may read a page
	chunks *chunk.Reader
}

// position is the place of an entry in a tree, or the tree's end.
type position struct{ page, entry int }

// newPageReader returns a reader that shares its pages with no other. If s is nil, the tree is empty.
func (s *Stored) newPageReader(ctx context.Context) *pageReader {
	if s == nil {
		return &pageReader{loadedPages: &loadedPages{}, ctx: ctx}
	}
	return &pageReader{loadedPages: newLoadedPages(s.pageIDs()), ctx: ctx, chunks: s.chunks}
}

func (r *pageReader) end() position { return position{page: len(r.ids)} }

// page returns a page's entries, of which there is at least one.
func (r *pageReader) page(number int) ([]rawEntry, error) {
	if entries := r.entries[number].Load(); entries != nil {
		return *entries, nil
	}

	next := number
	err := r.chunks.EachCached(r.ctx, r.ids[number:r.readAheadEnd(number)], func(content []byte) error {
		entries := splitPage(content)
		if len(entries) == 0 {
			return chunk.DamagedError("the page %x has no entries", r.ids[next][:8])
		}
		r.entries[next].Store(&entries)
		next++
		return nil
	})
	if entries := r.entries[number].Load(); entries != nil {
		return *entries, nil // a failure to read ahead matters only once that page is needed
	}
	return nil, fmt.Errorf("read the snapshot's file tree: %w", err)
}

// readAheadEnd returns where to stop reading, given a page that is needed. The longer the run of loaded pages before
// that page, the likelier it is that the caller is walking the tree, and would otherwise wait for one request per page.
func (r *pageReader) readAheadEnd(number int) int {
	run := 0
	for run < min(number, 4*maxReadAheadPages) && r.entries[number-run-1].Load() != nil {
		run++
	}
	end := number + 1
	for end < min(number+run/4, len(r.ids)) && r.entries[end].Load() == nil {
		end++
	}
	return end
}

// entry returns the entry at a position other than the end, and the position after it.
func (r *pageReader) entry(at position) (entry rawEntry, next position, err error) {
	entries, err := r.page(at.page)
	if err != nil {
		return rawEntry{}, at, err
	}
	if at.entry+1 == len(entries) {
		return entries[at.entry], position{page: at.page + 1}, nil
	}
	return entries[at.entry], position{page: at.page, entry: at.entry + 1}, nil
}

// seek returns the position of the first entry that does not sort before a path, and whether that entry has the path.
func (r *pageReader) seek(path []byte) (at position, found bool, err error) {
	low, high := 0, len(r.ids)
	for low < high {
		middle := (low + high) / 2
		entries, err := r.page(middle)
		if err != nil {
			return at, false, err
		}

		switch {
		case comparePaths(path, entries[0].path) < 0:
			high = middle
		case comparePaths(path, entries[len(entries)-1].path) > 0:
			low = middle + 1
		default:
			index, found := slices.BinarySearchFunc(entries, path, func(entry rawEntry, path []byte) int {
				return comparePaths(entry.path, path)
			})
			return position{page: middle, entry: index}, found, nil
		}
	}
	return position{page: low}, false, nil
}

// seekPast returns the first position after a path and everything below it.
func (r *pageReader) seekPast(path []byte) (position, error) {
	if len(path) == 0 {
		return r.end(), nil
	}
	// No name has a NUL, so this sorts after everything below the path, and before the next sibling.
	at, _, err := r.seek(append(slices.Clip(path), 0))
	return at, err
}

// childOf returns the name in dir that a path has or lies below. It returns nil if the path is not below dir.
func childOf(dir, path []byte) []byte {
	rest, found := bytes.CutPrefix(path, dir)
	if found && len(dir) > 0 {
		rest, found = bytes.CutPrefix(rest, []byte("/"))
	}
	if !found || len(rest) == 0 {
		return nil
	}
	name, _, _ := bytes.Cut(rest, []byte("/"))
	return name
}
