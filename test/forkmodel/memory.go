package forkmodel

import (
	"slices"

	"golang.org/x/sys/unix"
)

var memoryOperations = []operation{
	{6, onFile((*Batch).mapFile)},
	{3, (*Batch).mapAnonymous},
	{22, onMapping((*Batch).store)},
	{3, onMapping((*Batch).readFileInto)},
	{3, onMapping((*Batch).writeFileFrom)},
	{3, onMapping((*Batch).protect)},
	{3, onMapping((*Batch).remap)},
	{4, onMapping((*Batch).discard)},
	{1, onMapping((*Batch).sync)},
	{2, onMapping(func(b *Batch, slot int, _ *mapping) { b.unmap(slot) })},
	{2, (*Batch).fork},
	{1, (*Batch).exit},
}

const readWrite = unix.PROT_READ | unix.PROT_WRITE

// slotAddress returns where a mapping starts. The addresses are far from any that the kernel or the C library chooses.
func slotAddress(slot int) int { return 0x20_0000_0000 + slot<<26 }

// address returns where an offset in a mapping's file is in memory.
func (m *mapping) address(slot, offset int) int { return slotAddress(slot) + offset - m.first*pageSize }

func (m *mapping) length() int { return (m.end - m.first) * pageSize }

// onMapping returns an operation on a random mapping of the process.
func onMapping(do func(b *Batch, slot int, m *mapping)) func(*Batch) {
	return func(b *Batch) {
		for _, slot := range b.random.Perm(mappingSlots) {
			if m := b.process.mappings[slot]; m != nil {
				do(b, slot, m)
				return
			}
		}
	}
}

func (b *Batch) someProtection() int {
	return pick(b, []int{readWrite, readWrite, readWrite, readWrite, unix.PROT_READ, unix.PROT_READ, unix.PROT_NONE})
}

func (b *Batch) mapFile(fd int, file *node) {
	m := &mapping{backing: file, shared: b.oneIn(2), protection: b.someProtection(), end: pagesFor(file.size) + 1}
	if b.oneIn(3) {
		m.first = b.random.IntN(m.end)
	}
	file.mapped = file.mapped || m.shared
	b.mmap(b.random.IntN(mappingSlots), m, 0, fd)
}

func (b *Batch) mapAnonymous() {
	m := &mapping{shared: b.oneIn(3), protection: readWrite, end: pagesFor(max(b.someSize(), b.someSize()))}
	if b.oneIn(4) {
		m.end = maxSize / pageSize
	}
	if m.shared {
		m.backing = b.model.newNode(unix.S_IFREG)
		m.backing.size = m.length()
	}
	slot := b.random.IntN(mappingSlots)
	b.mmap(slot, m, unix.MAP_ANONYMOUS, -1)
	if b.oneIn(2) {
		b.storeAt(slot, m, 0, m.length())
	}
}

// mmap replaces the mapping in a slot.
func (b *Batch) mmap(slot int, m *mapping, flags, fd int) {
	b.unmap(slot)
	m.private = pages{}
	m.unspecified = map[int]bool{}
	b.process.mappings[slot] = m
	if m.shared {
		flags |= unix.MAP_SHARED
	} else {
		flags |= unix.MAP_PRIVATE
	}
	at := slotAddress(slot)
	b.call(at, unix.SYS_MMAP, at, m.length(), m.protection, flags|unix.MAP_FIXED, fd, m.first*pageSize)
}

func (b *Batch) unmap(slot int) {
	if m := b.process.mappings[slot]; m != nil {
		b.process.mappings[slot] = nil
		b.call(0, unix.SYS_MUNMAP, slotAddress(slot), m.length())
	}
}

// writeThrough applies a write to memory to the model.
func (m *Model) writeThrough(mapped *mapping, offset int, data []byte) {
	if mapped.shared {
		m.write(mapped.backing, offset, data)
		return
	}
	mapped.written = true
	mapped.private.write(offset, data, mapped.at)
	for index := pagesFor(offset); index < (offset+len(data))/pageSize; index++ {
		delete(mapped.unspecified, index)
	}
}

func (b *Batch) store(slot int, m *mapping) {
	if start, end := m.bounds(); start < end && m.protection == readWrite {
		offset, size := b.someRange(start, end)
		b.storeAt(slot, m, offset, size)
	}
}

func (b *Batch) storeAt(slot int, m *mapping, offset, size int) {
	seed := b.random.Uint32()
	b.model.writeThrough(m, offset, pattern(size, seed))
	b.ask("", want(""), "fill", m.address(slot, offset), size, seed)
}

// readFileInto has the kernel write to the mapping, which must fail unless the mapping is writable.
func (b *Batch) readFileInto(slot int, m *mapping) {
	start, end := m.bounds()
	from := b.someFile()
	if start == end || from.node == nil || from.node.size == 0 || from.node == m.backing {
		return
	}
	offset, size := b.someRange(start, end)
	size = min(size, from.node.size)
	var result any = unix.EFAULT
	if m.protection == readWrite {
		result = size
		b.model.writeThrough(m, offset, read(from.node.content.at, 0, size))
	}
	b.open(scratchFD, from.path, unix.O_RDONLY)
	b.call(result, unix.SYS_PREAD64, scratchFD, m.address(slot, offset), size, 0)
	b.close(scratchFD)
}

// writeFileFrom has the kernel read the mapping while it writes to a file.
func (b *Batch) writeFileFrom(slot int, m *mapping) {
	start, end := m.bounds()
	to := b.someFile()
	if start == end || to.node == nil || to.node == m.backing || m.protection == unix.PROT_NONE || len(m.unspecified) > 0 {
		return
	}
	offset, size := b.someRange(start, end)
	size = min(size, maxSize)
	position := b.random.IntN(min(to.node.size, maxSize-size) + 1)
	b.model.write(to.node, position, read(m.at, offset, size))
	b.open(scratchFD, to.path, unix.O_WRONLY)
	b.call(size, unix.SYS_PWRITE64, scratchFD, m.address(slot, offset), size, position)
	b.close(scratchFD)
}

func (b *Batch) protect(slot int, m *mapping) {
	m.protection = b.someProtection()
	b.call(0, unix.SYS_MPROTECT, slotAddress(slot), m.length(), m.protection)
}

// remap changes a mapping's size, and usually moves it too.
func (b *Batch) remap(slot int, m *mapping) {
	oldLength, oldEnd := m.length(), m.end
	if b.oneIn(2) {
		m.end = min(m.end+pagesFor(b.someSize()), maxSize/pageSize+1)
	} else {
		m.end = max(m.end-b.random.IntN(4), m.first+1)
	}
	m.forget(m.end, oldEnd)

	to := b.random.IntN(mappingSlots)
	flags := 0
	if to != slot {
		flags = unix.MREMAP_MAYMOVE | unix.MREMAP_FIXED
		b.unmap(to)
		b.process.mappings[slot] = nil
		b.process.mappings[to] = m
	}
	b.call(slotAddress(to), unix.SYS_MREMAP, slotAddress(slot), oldLength, m.length(), flags, slotAddress(to))
}

// discard drops a private mapping's own pages. For a shared mapping it must change nothing.
func (b *Batch) discard(slot int, m *mapping) {
	offset, size := b.someRange(m.first*pageSize, m.end*pageSize)
	first, end := offset/pageSize, pagesFor(offset+size)
	m.forget(first, end)
	b.call(0, unix.SYS_MADVISE, m.address(slot, first*pageSize), (end-first)*pageSize, unix.MADV_DONTNEED)
}

func (b *Batch) sync(slot int, m *mapping) {
	b.call(0, unix.SYS_MSYNC, slotAddress(slot), m.length(), unix.MS_SYNC)
}

func (b *Batch) fork() {
	if len(b.model.processes) == maxProcesses {
		return
	}
	child := b.process.copy(func(n *node) *node { return n })
	b.model.lastID++
	child.id = b.model.lastID
	b.model.processes = append(b.model.processes, child)
	b.ask("", want(""), "fork", child.id)

	// The two processes would share their position in a directory.
	b.process = child
	if child.listing != nil {
		child.listing = nil
		b.close(listingFD)
	}
}

// exit ends the process, with its files open and mapped. The first process has to stay, so it lets go of everything.
func (b *Batch) exit() {
	if b.process == b.model.processes[0] {
		b.release()
		return
	}
	b.ask("", want(""), "exit")
	b.model.processes = slices.DeleteFunc(b.model.processes, func(p *process) bool { return p == b.process })
}

func (b *Batch) release() {
	for slot := range mappingSlots {
		b.unmap(slot)
	}
	for slot := range fileSlots {
		b.closeSlot(slot)
	}
	if b.process.listing != nil {
		b.finishListing()
	}
}
