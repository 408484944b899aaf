package outputlog

import (
	"errors"
	"io"
	"syscall"
)

// maxOverflow is the number of blocks in memory at which the spool stops growing and reuses its blocks.
const maxOverflow = 64

// overflow keeps in memory the blocks that the host's disk has no room for. Commands then still have output,
// which a user needs in order to find and delete what filled the disk. No call may cross the end of a block.
type overflow struct {
	disk   Storage
	memory map[int][]byte
}

func (o *overflow) ReadAt(p []byte, offset int64) (int, error) {
	if content := o.memory[int(offset/blockSize)]; content != nil {
		return copy(p, content[offset%blockSize:]), nil
	}
	return o.disk.ReadAt(p, offset)
}

func (o *overflow) WriteAt(p []byte, offset int64) (int, error) {
	block := int(offset / blockSize)
	within := offset % blockSize
	if o.memory[block] == nil {
		n, err := o.disk.WriteAt(p, offset)
		if !errors.Is(err, syscall.ENOSPC) {
			return n, err
		}
		content := make([]byte, blockSize)
		if _, err := o.disk.ReadAt(content[:within], offset-within); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		o.memory[block] = content
	}
	return copy(o.memory[block][within:], p), nil
}

// full reports whether memory has all that it may hold. It first moves blocks to the disk, if that has room again.
func (o *overflow) full() bool {
	if len(o.memory) < maxOverflow {
		return false
	}
	for block, content := range o.memory {
		if _, err := o.disk.WriteAt(content, int64(block)*blockSize); err != nil {
			break
		}
		delete(o.memory, block)
	}
	return len(o.memory) >= maxOverflow
}

// release forgets the content of blocks that no log has any more.
func (o *overflow) release(blocks []int) {
	for _, block := range blocks {
		delete(o.memory, block)
	}
}
