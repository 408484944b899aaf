package chunk

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// CheckResult is what a check found of one key's packs.
type CheckResult struct {
	Packs int
	Bytes int64
	// Problems says what is wrong with each pack that is not whole.
	Problems []string

	packs map[string]*database.Pack
	uses  map[string][]*database.PackRef
	// bad has the chunks that cannot be read, by their pack.
	bad map[string]database.ChunkSet
}

// Check reads every pack of a key, or if quick only their ends, and marks those that are damaged.
func (s *Store) Check(ctx context.Context, key *Key, quick bool) (*CheckResult, error) {
	a := &CheckResult{packs: map[string]*database.Pack{}, bad: map[string]database.ChunkSet{}}
	// Compaction may replace packs meanwhile, so it goes on until the uses name only packs that it has seen.
	for settled := false; !settled; {
		uses, usesErr := s.DB.PackRefs(ctx, key.ID)
		packs, err := s.DB.Packs(ctx, key.ID)
		if err := errors.Join(usesErr, err); err != nil {
			return nil, err
		}
		for _, pack := range packs {
			if a.packs[pack.ID] == nil {
				if err := s.checkPack(ctx, key, pack, quick, a); err != nil {
					return nil, err
				}
			}
		}
		a.uses = map[string][]*database.PackRef{}
		settled = true
		for _, use := range uses {
			a.uses[use.Snapshot], settled = append(a.uses[use.Snapshot], use), settled && a.packs[use.Pack] != nil
		}
	}
	return a, nil
}

func (s *Store) checkPack(ctx context.Context, key *Key, pack *database.Pack, quick bool, a *CheckResult) error {
	trailer := binary.LittleEndian.AppendUint32(slices.Clone(pack.Contents), uint32(len(pack.Contents)))
	from := int64(0)
	if quick {
		from = pack.Size - int64(len(trailer))
	}
	object := make([]byte, pack.Size-from)
	err := s.Bucket.Read(ctx, objectName(pack.ID), from, object)
	missing := errors.Is(err, blob.ErrNotFound)
	if missing {
		now, err := s.DB.Packs(ctx, key.ID)
		if err = cmp.Or(err, s.present(ctx)); err != nil || !slices.ContainsFunc(now, func(p *database.Pack) bool { return p.ID == pack.ID }) {
			return err // collected meanwhile
		}
	} else if err != nil {
		return WrapStorageError(ctx, err)
	}
	var bad database.ChunkSet
	count := 0
	for id, at := range rows(pack) {
		if missing || !quick && !key.verify(id, object[at.offset:][:at.length]) {
			bad.Set(int(at.row))
			count++
		}
	}
	problem := ""
	switch {
	case missing:
		problem = "is missing or cut short"
	case count > 0:
		problem = fmt.Sprintf("has %d of its %d chunks damaged", count, len(pack.Contents)/rowSize)
	case !bytes.HasSuffix(object, trailer) || !quick && !bytes.HasPrefix(object, []byte(packMagic+pack.Key)):
		problem = "has a damaged header or table of contents"
	case quick && pack.Damaged:
		problem = "was found damaged by an earlier check"
	}
	a.packs[pack.ID], a.bad[pack.ID], a.Packs, a.Bytes = pack, bad, a.Packs+1, a.Bytes+pack.Size
	if problem != "" {
		a.Problems = append(a.Problems, fmt.Sprintf("the pack %s %s", objectName(pack.ID), problem))
	}
	if pack.Damaged == (problem != "") {
		return nil
	}
	return s.DB.SetPackDamaged(ctx, pack.ID, problem != "")
}

func (k *Key) verify(id ID, sealed []byte) bool {
	content, err := k.open(id, sealed)
	return err == nil && k.name(content) == id
}

// IntactChunks returns the chunks that are whole, and that collection will keep for a snapshot's sake.
func (a *CheckResult) IntactChunks(snapshot string) map[ID]bool {
	kept := map[ID]bool{}
	for _, use := range a.uses[snapshot] {
		for id, at := range rows(a.packs[use.Pack]) {
			if use.Chunks.Has(int(at.row)) && !a.bad[use.Pack].Has(int(at.row)) {
				kept[id] = true
			}
		}
	}
	return kept
}

// UnknownObjects lists the objects that no record knows of. Collection never touches those.
func (s *Store) UnknownObjects(ctx context.Context) (names []string, err error) {
	// Records from before and after the listing, since packs come and go meanwhile.
	before, beforeErr := s.DB.PackIDs(ctx)
	objects, listErr := s.Bucket.List(ctx, packFolder)
	after, err := s.DB.PackIDs(ctx)
	if err := errors.Join(beforeErr, WrapStorageError(ctx, listErr), err); err != nil {
		return nil, err
	}
	known := map[string]bool{}
	for _, id := range append(before, after...) {
		known[*id] = true
	}
	for name := range objects {
		if !known[path.Base(name)] && s.Bucket.Read(ctx, name, 0, make([]byte, 1)) == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
