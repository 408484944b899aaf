package pgalloc

import (
	"encoding/json"
	"fmt"
	"io"

	"gvisor.dev/gvisor/pkg/sentry/memmap"
)

// generationTable is the part of a checkpoint that says which generations it has, and which of their pages are in use.
type generationTable struct {
	Slots map[int]*generation
	// Each of Refs is the start of a range, its end and its reference count.
	Refs [][3]uint64
	// Each of Data is the start of a range, its end and its memory cgroup.
	Data [][3]uint64
}

// SaveGenerationTable writes what LoadGenerationTable needs. The kernel must have stayed paused since it was saved.
func SaveGenerationTable(w io.Writer) error {
	frozen.mu.Lock()
	defer frozen.mu.Unlock()

	table := generationTable{Slots: map[int]*generation{}}
	for slot := range frozen.slots {
		if g := frozen.slots[slot].Load(); g != nil {
			table.Slots[slot] = g
		}
	}
	for segment := frozen.refs.FirstSegment(); segment.Ok(); segment = segment.NextSegment() {
		table.Refs = append(table.Refs, [3]uint64{segment.Start(), segment.End(), segment.Value().refs})
	}
	for segment := frozen.data.FirstSegment(); segment.Ok(); segment = segment.NextSegment() {
		table.Data = append(table.Data, [3]uint64{segment.Start(), segment.End(), uint64(segment.Value().memCgID)})
	}
	return json.NewEncoder(w).Encode(table)
}

// LoadGenerationTable maps the generations of a checkpoint that is about to be restored. descriptors has a read-only
// descriptor for each generation's name, which the caller may close afterwards.
func LoadGenerationTable(r io.Reader, descriptors map[string]int) error {
	var table generationTable
	if err := json.NewDecoder(r).Decode(&table); err != nil {
		return fmt.Errorf("read the table of generations: %w", err)
	}
	for slot, g := range table.Slots {
		fd, ok := descriptors[g.Name]
		if !ok {
			return fmt.Errorf("the checkpoint lacks %s", g.Name)
		}
		if err := g.mapFile(fd); err != nil {
			return err
		}
		frozen.slots[slot].Store(g)
	}

	frozen.mu.Lock()
	defer frozen.mu.Unlock()
	for _, row := range table.Refs {
		frozen.refs.InsertRange(memmap.FileRange{Start: row[0], End: row[1]}, unfreeInfo{refs: row[2]})
	}
	for _, row := range table.Data {
		accountLocked(memmap.FileRange{Start: row[0], End: row[1]}, uint32(row[2]))
	}
	publishFrozenMemoryLocked()
	return nil
}
