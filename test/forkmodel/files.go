package forkmodel

import "golang.org/x/sys/unix"

var fileOperations = []operation{
	{12, onFile((*Batch).overwrite)},
	{3, onFile((*Batch).writePastEnd)},
	{6, onFile((*Batch).resize)},
	{2, onFile((*Batch).allocate)},
	{2, onFile((*Batch).rewrite)},
	{4, (*Batch).append},
	{4, (*Batch).hold},
	{1, (*Batch).unlinkHeld},
}

// onFile returns an operation on a random file, which the process either has open or opens for that operation alone.
func onFile(do func(b *Batch, fd int, file *node)) func(*Batch) {
	return func(b *Batch) {
		slot := b.random.IntN(fileSlots)
		if held := b.process.files[slot]; held != nil && b.oneIn(2) {
			do(b, firstSlotFD+slot, held)
			return
		}
		at := b.someFile()
		if at.node == nil {
			return
		}
		b.open(scratchFD, at.path, unix.O_RDWR)
		do(b, scratchFD, at.node)
		b.close(scratchFD)
	}
}

// someFile returns a random regular file. It favours files that are large or have been mapped, which have most to go
// wrong.
func (b *Batch) someFile() place {
	for range 3 {
		if at := b.somePlace(unix.S_IFREG); at.node != nil && (at.node.mapped || at.node.size > maxSize/8) {
			return at
		}
	}
	return b.somePlace(unix.S_IFREG)
}

func (b *Batch) writeAt(fd int, file *node, offset, size int) {
	seed := b.random.Uint32()
	b.model.write(file, offset, pattern(size, seed))
	b.ask("", want(size), "write", fd, offset, size, seed)
}

func (b *Batch) truncate(fd int, file *node, size int) {
	b.model.truncate(file, size)
	b.call(0, unix.SYS_FTRUNCATE, fd, size)
}

func (b *Batch) overwrite(fd int, file *node) {
	offset, size := b.someRange(0, min(file.size+pageSize, maxSize))
	b.writeAt(fd, file, offset, size)
}

// writePastEnd leaves a hole.
func (b *Batch) writePastEnd(fd int, file *node) {
	if offset := file.size + b.someSize(); offset < maxSize {
		b.writeAt(fd, file, offset, min(b.someSize(), maxSize-offset))
	}
}

// resize makes a file shorter, longer or both. After both, the bytes that were cut off must read as zeros.
func (b *Batch) resize(fd int, file *node) {
	if !b.oneIn(3) {
		b.truncate(fd, file, max(0, file.size-b.someSize()))
	}
	if !b.oneIn(3) {
		b.truncate(fd, file, min(file.size+b.someSize(), maxSize))
	}
}

func (b *Batch) allocate(fd int, file *node) {
	offset, size := b.someRange(0, min(file.size+b.someSize(), maxSize))
	b.model.truncate(file, max(file.size, offset+size))
	b.call(0, unix.SYS_FALLOCATE, fd, 0, offset, size)
}

// rewrite replaces all of a file's content, so that the pages that earlier checkpoints saved are no longer needed.
func (b *Batch) rewrite(fd int, file *node) {
	size := max(file.size, 1)
	b.truncate(fd, file, 0)
	b.writeAt(fd, file, 0, size)
}

func (b *Batch) append() {
	at := b.someFile()
	if at.node == nil || at.node.size == maxSize {
		return
	}
	size := min(b.someSize(), maxSize-at.node.size)
	seed := b.random.Uint32()
	b.model.write(at.node, at.node.size, pattern(size, seed))
	b.open(scratchFD, at.path, unix.O_WRONLY|unix.O_APPEND)
	b.ask("", want(size), "write", scratchFD, -1, size, seed)
	b.close(scratchFD)
}

// hold replaces one of the files that the process keeps open, with a file of the tree, a memfd or nothing.
func (b *Batch) hold() {
	slot := b.random.IntN(fileSlots)
	fd := firstSlotFD + slot
	b.closeSlot(slot)
	switch at := b.someFile(); {
	case at.node == nil || b.oneIn(4):
	case b.oneIn(4):
		file := b.model.newNode(unix.S_IFREG)
		file.memfd = true
		b.process.files[slot] = file
		b.ask("", want(0), "memfd", fd)
		b.writeAt(fd, file, 0, b.someSize())
	default:
		b.process.files[slot] = at.node
		b.open(fd, at.path, unix.O_RDWR)
	}
}

func (b *Batch) closeSlot(slot int) {
	if b.process.files[slot] != nil {
		b.process.files[slot] = nil
		b.close(firstSlotFD + slot)
	}
}

// unlinkHeld removes a name of a file that the process has open.
func (b *Batch) unlinkHeld() {
	held := pick(b, b.process.files[:])
	for _, at := range below(b.model.top()) {
		if at.node == held {
			b.removeAll(at)
			return
		}
	}
}
