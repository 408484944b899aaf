package outputlog

import (
	"errors"
	"io"
	"syscall"
)

// maxOverflowBlocks is how many blocks may be in memory. At that point the spool stops growing, and evicts instead.
const maxOverflowBlocks = 64

// overflowStorage keeps in memory the blocks that the host's disk has no room for. Commands then still have output,
// which a user needs in order to find and delete what filled the disk. A read or a write must stay within one block.
type overflowStorage struct {
	disk Storage
	// memory has the content of each block that is not on the disk, by block number.
	memory map[int][]byte
}

func (o *overflowStorage) ReadAt(p []byte, offset int64) (int, error) {
	if content := o.memory[int(offset/blockSize)]; content != nil {
		return copy(p, content[offset%blockSize:]), nil
	}
	return o.disk.ReadAt(p, offset)
}

func (o *overflowStorage) WriteAt(p []byte, offset int64) (int, error) {
	block := int(offset / blockSize)
	offsetInBlock := offset % blockSize
	if o.memory[block] == nil {
		n, err := o.disk.WriteAt(p, offset)
		if !errors.Is(err, syscall.ENOSPC) {
			return n, err
		}

		// The block moves to memory, with the part of it that is already on the disk.
		content := make([]byte, blockSize)
		_, err = o.disk.ReadAt(content[:offsetInBlock], offset-offsetInBlock)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		o.memory[block] = content
	}
	return copy(o.memory[block][offsetInBlock:], p), nil
}

// isFull reports whether memory holds maxOverflowBlocks. It first moves blocks to the disk, if that has room again.
func (o *overflowStorage) isFull() bool {
	if len(o.memory) < maxOverflowBlocks {
		return false
	}
	for block, content := range o.memory {
		if _, err := o.disk.WriteAt(content, int64(block)*blockSize); err != nil {
			break
		}
		delete(o.memory, block)
	}
	return len(o.memory) >= maxOverflowBlocks
}

// release frees the memory of blocks that no log is using any more.
func (o *overflowStorage) release(blocks []int) {
	for _, block := range blocks {
		delete(o.memory, block)
	}
}
