package pgalloc

import (
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/memutil"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/usage"
)

// A generation is a read-only host file, into which a checkpoint has moved the pages that had changed. Such pages are
// "frozen". Later checkpoints and forks share the file, and whoever writes to a frozen page must copy it first.
//
// Frozen pages have offsets far above those that a MemoryFile allocates, so each method of MemoryFile can tell them
// apart and hand them to this file. An offset consists of frozenBase, the slot of the generation, and the position in
// the generation's file.
const (
	frozenBase   = 1 << 62
	slotShift    = 44
	positionMask = 1<<slotShift - 1
	slotCount    = 64
)

// IsFrozen reports whether a range of a MemoryFile is in a generation.
func IsFrozen(fr memmap.FileRange) bool { return fr.Start >= frozenBase }

// HostOffset returns the offset at which a range of any file begins in the descriptor that DataFD returns for it.
func HostOffset(file memmap.File, fr memmap.FileRange) uint64 {
	if _, isMemoryFile := file.(*MemoryFile); isMemoryFile && IsFrozen(fr) {
		return fr.Start & positionMask
	}
	return fr.Start
}

// GenerationSet has one bit for each slot.
type GenerationSet uint64

// GenerationOf returns the set of the generation that a range is in. It is empty if the range is not frozen.
func GenerationOf(fr memmap.FileRange) GenerationSet {
	if !IsFrozen(fr) {
		return 0
	}
	return 1 << slotOf(fr)
}

func slotOf(fr memmap.FileRange) int { return int((fr.Start - frozenBase) >> slotShift) }

func slotStart(slot int) uint64 { return frozenBase + uint64(slot)<<slotShift }

// GenerationClass says what a generation holds. The classes have separate files, because their data dies at very
// different rates.
type GenerationClass int

// The classes of generation.
const (
	ProcessMemory GenerationClass = iota
	FileContent
	DirectoryRecords
	GenerationClasses
)

type generation struct {
	Name  string
	Class GenerationClass
	// Size is how many bytes of data the file has, not counting its holes.
	Size uint64

	// live is how many of those bytes are still in use. It is protected by frozen.mu.
	live    uint64
	fd      int
	mapping []byte
}

// frozen has the generations of this sentry. All its MemoryFiles share them.
var frozen struct {
	// slots changes only while the kernel is paused.
	slots [slotCount]atomic.Pointer[generation]

	mu sync.Mutex
	// refs has the reference counts. A range that has none left is removed.
	refs unfreeSet
	// data has the ranges that are referenced and are not holes.
	data memAcctSet
	// memory is the live size of the generations of process memory.
	memory uint64
}

// memoryGauge is an empty file whose length is frozen.memory. The host adds that length to the size of the main
// MemoryFile to get the guest's memory, so a fork is charged for the pages that it shares.
var memoryGauge = sync.OnceValues(func() (int, error) { return memutil.CreateMemFD("paddock-frozen-memory", 0) })

func publishFrozenMemoryLocked() {
	// Publishing a generation has already opened the gauge, and resizing an empty memfd cannot fail.
	gauge, _ := memoryGauge()
	_ = unix.Ftruncate(gauge, int64(frozen.memory))
}

// FrozenUsage returns the bytes of frozen pages that count towards f's usage.
func (f *MemoryFile) FrozenUsage() uint64 {
	if f.opts.DisableMemoryAccounting {
		return 0
	}
	frozen.mu.Lock()
	defer frozen.mu.Unlock()
	return frozen.memory
}

// mapFile maps the generation's file, and keeps a duplicate of its read-only descriptor.
func (g *generation) mapFile(fd int) error {
	if _, err := memoryGauge(); err != nil {
		return fmt.Errorf("create the gauge of frozen memory: %w", err)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return fmt.Errorf("measure %s: %w", g.Name, err)
	}
	mapping, err := unix.Mmap(fd, 0, int(stat.Size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("map %s: %w", g.Name, err)
	}
	if g.fd, err = unix.Dup(fd); err != nil {
		_ = unix.Munmap(mapping)
		return fmt.Errorf("keep %s open: %w", g.Name, err)
	}
	g.mapping = mapping
	return nil
}

func generationAt(fr memmap.FileRange) *generation { return frozen.slots[slotOf(fr)].Load() }

// FrozenBytes returns the content of a frozen range, which need not be aligned. It is valid until the next checkpoint.
func FrozenBytes(fr memmap.FileRange) []byte {
	position := fr.Start & positionMask
	return generationAt(fr).mapping[position : position+fr.Length()]
}

func mapFrozen(fr memmap.FileRange, at hostarch.AccessType) (safemem.BlockSeq, error) {
	if at.Write {
		return safemem.BlockSeq{}, linuxerr.EACCES
	}
	return safemem.BlockSeqOf(safemem.BlockFromSafeSlice(FrozenBytes(fr))), nil
}

func retainFrozen(fr memmap.FileRange) {
	frozen.mu.Lock()
	defer frozen.mu.Unlock()
	frozen.refs.MutateFullRange(fr, func(segment unfreeIterator) bool {
		segment.ValuePtr().refs++
		return true
	})
}

// ReleaseFrozen drops a reference to a frozen range, which need not be aligned.
func ReleaseFrozen(fr memmap.FileRange) {
	frozen.mu.Lock()
	defer frozen.mu.Unlock()

	var unused []memmap.FileRange
	frozen.refs.MutateFullRange(fr, func(segment unfreeIterator) bool {
		segment.ValuePtr().refs--
		if segment.ValuePtr().refs == 0 {
			unused = append(unused, segment.Range())
		}
		return true
	})

	memoryBefore := frozen.memory
	for _, dead := range unused {
		frozen.refs.RemoveRange(dead)
		frozen.data.RemoveRangeWith(dead, func(segment memAcctIterator) {
			unaccountLocked(segment.Range(), segment.Value().memCgID)
		})
	}
	if frozen.memory != memoryBefore {
		publishFrozenMemoryLocked()
	}
}

// accountLocked records that a range of a generation has data which is in use.
func accountLocked(fr memmap.FileRange, memCgID uint32) {
	frozen.data.InsertRange(fr, memAcctInfo{memCgID: memCgID})
	g := generationAt(fr)
	g.live += fr.Length()
	if g.Class == ProcessMemory {
		frozen.memory += fr.Length()
		usage.MemoryAccounting.Inc(fr.Length(), usage.Anonymous, memCgID)
	}
}

func unaccountLocked(fr memmap.FileRange, memCgID uint32) {
	g := generationAt(fr)
	g.live -= fr.Length()
	if g.Class == ProcessMemory {
		frozen.memory -= fr.Length()
		usage.MemoryAccounting.Dec(fr.Length(), usage.Anonymous, memCgID)
	}
}

// CloseUnusedGenerations closes the generations to which nothing refers, and returns the names of the others.
// The kernel must be paused.
func CloseUnusedGenerations() []string {
	frozen.mu.Lock()
	defer frozen.mu.Unlock()

	var names []string
	for slot := range frozen.slots {
		g := frozen.slots[slot].Load()
		if g == nil {
			continue
		}
		if !frozen.refs.IsEmptyRange(memmap.FileRange{Start: slotStart(slot), End: slotStart(slot + 1)}) {
			names = append(names, g.Name)
			continue
		}
		frozen.slots[slot].Store(nil)
		_ = unix.Munmap(g.mapping)
		_ = unix.Close(g.fd)
	}
	return names
}

// freeSlot returns a slot that has no generation, or slotCount if there is none.
func freeSlot() int {
	var used GenerationSet
	for slot := range frozen.slots {
		if frozen.slots[slot].Load() != nil {
			used |= 1 << slot
		}
	}
	return bits.TrailingZeros64(^uint64(used))
}
