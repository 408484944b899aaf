package pgalloc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"gvisor.dev/gvisor/pkg/sentry/memmap"
)

const (
	// maxGenerations is how many generations of one class a guest may have before some are merged.
	maxGenerations = 8
	// minReclaim is how much of a generation must be dead before it is worth copying the rest.
	minReclaim = 4 << 20
)

// GenerationFile is an empty host file for a new generation. The sentry must not keep Writer open.
type GenerationFile struct {
	Name           string
	Writer, Reader *os.File
}

// Freezer writes one new generation while the kernel is paused. The owners of pages first add them, which assigns their
// new offsets and changes nothing. Once Commit has succeeded, the owners must switch to the new offsets.
type Freezer struct {
	// Retiring has the generations whose live pages should move to the new one too.
	Retiring GenerationSet

	class GenerationClass
	file  GenerationFile
	// start and end are the offsets that have been assigned so far.
	start, end uint64
	copies     []pageCopy
	records    []byte
	// shared maps the old offset of each page that AddShared has seen to its new offset.
	shared aplUnloadedSet
}

type pageCopy struct {
	file *MemoryFile
	from memmap.FileRange
	to   uint64
}

// NewFreezer starts a generation. Only one Freezer can be uncommitted at a time.
func NewFreezer(class GenerationClass, file GenerationFile) (*Freezer, error) {
	slot := freeSlot()
	if slot == slotCount {
		return nil, errors.New("the guest has too many generations")
	}
	start := slotStart(slot)
	return &Freezer{Retiring: chooseRetiring(class), class: class, file: file, start: start, end: start}, nil
}

// chooseRetiring picks the generations that are mostly dead and, if there are too many, the smallest. It stops before
// a generation that is much larger than all the smaller ones together, so each byte is copied only a few times.
func chooseRetiring(class GenerationClass) GenerationSet {
	frozen.mu.Lock()
	defer frozen.mu.Unlock()

	var retiring GenerationSet
	var kept []int
	for slot := range frozen.slots {
		g := frozen.slots[slot].Load()
		switch {
		case g == nil || g.Class != class:
		case g.Size-g.live > max(g.live, minReclaim):
			retiring |= 1 << slot
		default:
			kept = append(kept, slot)
		}
	}
	if len(kept) < maxGenerations {
		return retiring
	}

	live := func(slot int) uint64 { return frozen.slots[slot].Load().live }
	slices.SortFunc(kept, func(a, b int) int { return cmp.Compare(live(a), live(b)) })
	var merged uint64
	for i, slot := range kept {
		if len(kept)-i < maxGenerations && live(slot) > 2*merged {
			break
		}
		retiring |= 1 << slot
		merged += live(slot)
	}
	return retiring
}

// Wants reports whether a range belongs in the new generation.
func (z *Freezer) Wants(fr memmap.FileRange) bool {
	return !IsFrozen(fr) || GenerationOf(fr)&z.Retiring != 0
}

func (z *Freezer) assign(length uint64) memmap.FileRange {
	z.end += length
	return memmap.FileRange{Start: z.end - length, End: z.end}
}

// Add returns the new place of some pages. After Commit, the caller holds one reference to that range.
func (z *Freezer) Add(f *MemoryFile, fr memmap.FileRange) memmap.FileRange {
	to := z.assign(fr.Length())
	z.copies = append(z.copies, pageCopy{file: f, from: fr, to: to.Start})
	return to
}

// AddShared is like Add, for pages that other callers may add too. They get the same new pages, so the result may have
// several parts. Each caller takes its own references after Commit, and ReleaseShared must follow.
func (z *Freezer) AddShared(f *MemoryFile, fr memmap.FileRange) []memmap.FileRange {
	var parts []memmap.FileRange
	for fr.Length() > 0 {
		segment, gap := z.shared.Find(fr.Start)
		if gap.Ok() {
			unseen := gap.Range().Intersect(fr)
			segment = z.shared.Insert(gap, unseen, aplUnloadedInfo{off: z.Add(f, unseen).Start})
		}
		part := segment.Range().Intersect(fr)
		to := segment.Value().off + (part.Start - segment.Start())
		parts = append(parts, memmap.FileRange{Start: to, End: to + part.Length()})
		fr.Start = part.End
	}
	return parts
}

// ReleaseShared drops the references that kept the pages of AddShared until their owners had taken their own.
func (z *Freezer) ReleaseShared() {
	if z.end > z.start {
		ReleaseFrozen(memmap.FileRange{Start: z.start, End: z.end})
	}
}

// AddRecord is like Add, for bytes that are not pages. A generation has either records or pages.
func (z *Freezer) AddRecord(record []byte) memmap.FileRange {
	z.records = append(z.records, record...)
	return z.assign(uint64(len(record)))
}

// frozenData is a range of the new generation that is not a hole.
type frozenData struct {
	fr      memmap.FileRange
	memCgID uint32
}

// Commit writes the generation and makes its pages usable. If nothing was added, the file stays empty and unused.
func (z *Freezer) Commit() error {
	if z.end == z.start {
		return nil
	}
	data, err := z.write()
	if err != nil {
		return fmt.Errorf("write a generation: %w", err)
	}
	g := &generation{Name: z.file.Name, Class: z.class}
	if err := g.mapFile(int(z.file.Reader.Fd())); err != nil {
		return err
	}

	frozen.mu.Lock()
	defer frozen.mu.Unlock()
	whole := memmap.FileRange{Start: z.start, End: z.end}
	frozen.slots[slotOf(whole)].Store(g)
	frozen.refs.InsertRange(whole, unfreeInfo{refs: 1})
	for _, d := range data {
		accountLocked(d.fr, d.memCgID)
	}
	g.Size = g.live
	publishFrozenMemoryLocked()
	return nil
}

func (z *Freezer) write() ([]frozenData, error) {
	if len(z.records) > 0 {
		_, err := z.file.Writer.WriteAt(z.records, 0)
		return []frozenData{{fr: memmap.FileRange{Start: z.start, End: z.end}}}, err
	}
	if err := z.file.Writer.Truncate(int64(z.end - z.start)); err != nil {
		return nil, err
	}

	// A search for holes is quick only if it goes through the file in order.
	slices.SortFunc(z.copies, func(a, b pageCopy) int { return cmp.Compare(a.from.Start, b.from.Start) })
	seekers := map[*MemoryFile]*hostFileDataSeeker{}
	var written []frozenData
	for _, c := range z.copies {
		if _, seen := seekers[c.file]; !seen {
			if err := c.file.AwaitLoadAll(); err != nil {
				return nil, err
			}
			seekers[c.file] = c.file.newHostFileDataSeeker()
		}
		sources, err := c.file.findData(c.from, seekers[c.file])
		if err != nil {
			return nil, err
		}
		for _, source := range sources {
			to := c.to + (source.fr.Start - c.from.Start)
			if err := z.copyPages(c.file, source.fr, to); err != nil {
				return nil, err
			}
			source.fr = memmap.FileRange{Start: to, End: to + source.fr.Length()}
			written = append(written, source)
		}
	}
	return written, nil
}

func (z *Freezer) copyPages(f *MemoryFile, from memmap.FileRange, to uint64) error {
	position := int64(to & positionMask)
	if IsFrozen(from) {
		_, err := z.file.Writer.WriteAt(FrozenBytes(from), position)
		return err
	}
	var err error
	f.forEachChunk(from, func(chunk *chunkInfo, part memmap.FileRange) bool {
		_, err = z.file.Writer.WriteAt(chunk.sliceAt(part), position+int64(part.Start-from.Start))
		return err == nil
	})
	return err
}

// findData returns the parts of a range that are not holes. Reading a hole would make the host allocate a page for it.
// seeker is nil if the host cannot report holes.
func (f *MemoryFile) findData(fr memmap.FileRange, seeker *hostFileDataSeeker) ([]frozenData, error) {
	var found []frozenData
	if IsFrozen(fr) {
		frozen.mu.Lock()
		defer frozen.mu.Unlock()
		frozen.data.VisitRange(fr, func(segment memAcctIterator) bool {
			found = append(found, frozenData{fr: segment.Range().Intersect(fr), memCgID: segment.Value().memCgID})
			return true
		})
		return found, nil
	}

	f.mu.Lock()
	memCgID := f.memAcct.FindSegment(fr.Start).Value().memCgID
	f.mu.Unlock()
	if seeker == nil {
		return []frozenData{{fr: fr, memCgID: memCgID}}, nil
	}
	for fr.Length() > 0 {
		data, err := seeker.dataAtOrAfter(fr.Start)
		if err != nil {
			return nil, err
		}
		if data.Start >= fr.End {
			break
		}
		data.End = min(data.End, fr.End)
		found = append(found, frozenData{fr: data, memCgID: memCgID})
		fr.Start = data.End
	}
	return found, nil
}
