package mm

import (
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
)

// A checkpoint moves private memory into a generation. It then is copy-on-write, exactly as after fork(2).

// pmaMove says that the private pages at an address are moving to a frozen range.
type pmaMove struct {
	start hostarch.Addr
	to    memmap.FileRange
}

// FreezePrivateMemory moves the private pages that have changed into a new generation. The kernel must be paused.
func FreezePrivateMemory(managers []*MemoryManager, freezer *pgalloc.Freezer) error {
	moves := make([][]pmaMove, len(managers))
	for i, mm := range managers {
		moves[i] = mm.planFreeze(freezer)
	}
	if err := freezer.Commit(); err != nil {
		return err
	}
	for i, mm := range managers {
		mm.applyFreeze(moves[i])
	}
	freezer.ReleaseShared()
	return nil
}

// planFreeze adds pages in the order of their addresses, so that neighbors can merge into one mapping.
func (mm *MemoryManager) planFreeze(freezer *pgalloc.Freezer) []pmaMove {
	mm.mappingMu.RLock()
	defer mm.mappingMu.RUnlock()
	mm.activeMu.RLock()
	defer mm.activeMu.RUnlock()
	if mm.hasPinned {
		return nil // A device may be writing to the pages where they are.
	}

	var moves []pmaMove
	for vseg := mm.vmas.FirstSegment(); vseg.Ok(); vseg = vseg.NextSegment() {
		if vseg.ValuePtr().eagerForkCopy {
			continue // The trampolines of system calls must never be copy-on-write.
		}
		mm.pmas.VisitRange(vseg.Range(), func(pseg pmaIterator) bool {
			ar := pseg.Range().Intersect(vseg.Range())
			if !pseg.ValuePtr().private || !freezer.Wants(pseg.fileRangeOf(ar)) {
				return true
			}
			for _, part := range freezer.AddShared(mm.mf, pseg.fileRangeOf(ar)) {
				moves = append(moves, pmaMove{start: ar.Start, to: part})
				ar.Start += hostarch.Addr(part.Length())
			}
			return true
		})
	}
	return moves
}

func (mm *MemoryManager) applyFreeze(moves []pmaMove) {
	if len(moves) == 0 {
		return
	}
	mm.activeMu.Lock()
	defer mm.activeMu.Unlock()

	// Each unmapping is a round trip to the process's stub, so neighbors are unmapped together.
	var unmap hostarch.AddrRange
	var old []memmap.FileRange
	for _, move := range moves {
		ar := hostarch.AddrRange{Start: move.start, End: move.start + hostarch.Addr(move.to.Length())}
		if ar.Start-unmap.End > hostarch.Addr(hostarch.HugePageSize) || unmap.Length() == 0 {
			mm.unmapASLocked(unmap)
			unmap.Start = ar.Start
		}
		unmap.End = ar.End

		pseg := mm.pmas.Isolate(mm.pmas.FindSegment(ar.Start), ar)
		old = append(old, pseg.fileRange())
		mm.mf.IncRef(move.to, 0)
		pma := pseg.ValuePtr()
		pma.off = move.to.Start
		pma.needCOW = true
		pma.effectivePerms.Write = false
		pma.maxPerms.Write = false
		pma.huge = false
		pma.internalMappings = safemem.BlockSeq{}
	}
	mm.unmapASLocked(unmap)
	for _, fr := range old {
		mm.mf.DecRef(fr)
	}
	mm.pmas.MergeAll()
	mm.frozenCopies = 0
}

const (
	// minFrozenCopy is small, so that a few scattered writes, as to reference counts, leave most of a heap shared.
	minFrozenCopy = 64 << 10
	// Each copy can split a mapping in three, and the host allows a process only about 65,000. So the size of a copy
	// doubles for every copiesPerDoubling mappings.
	copiesPerDoubling = 2048
)

// limitFrozenCopyLocked returns the part of proposed to copy for a write to ar. It limits only frozen pages.
func (mm *MemoryManager) limitFrozenCopyLocked(pseg pmaIterator, ar, proposed hostarch.AddrRange) hostarch.AddrRange {
	if !pgalloc.IsFrozen(pseg.fileRange()) {
		return proposed
	}
	if mm.frozenCopies == 0 {
		// Earlier checkpoints have left their splits behind.
		for pseg := mm.pmas.FirstSegment(); pseg.Ok(); pseg = pseg.NextSegment() {
			mm.frozenCopies++
		}
	}
	mm.frozenCopies++
	size := hostarch.Addr(minFrozenCopy) << min(mm.frozenCopies/copiesPerDoubling, 5)

	limit := hostarch.AddrRange{Start: ar.Start &^ (size - 1), End: (ar.End + size - 1) &^ (size - 1)}
	// A process that has written all the way up to here will probably go on as far again.
	previous := pseg.PrevSegment()
	if limit.Start <= pseg.Start() && previous.Ok() && previous.End() == pseg.Start() && !previous.ValuePtr().needCOW {
		limit.End = max(limit.End, pseg.Start()+previous.Range().Length())
	}
	return proposed.Intersect(limit)
}
