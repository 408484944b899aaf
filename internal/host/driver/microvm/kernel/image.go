package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
)

// extractELF returns the kernel that a bzImage would unpack, which Firecracker needs and QEMU boots sooner.
func extractELF(image []byte) (_ []byte, err error) {
	// As in the kernel's Documentation/arch/x86/boot.rst.
	const sectors, magic, payloadOffset, payloadLength = 0x1f1, 0x202, 0x248, 0x24c
	if len(image) > payloadLength+4 && string(image[magic:magic+4]) == "HdrS" {
		start := (int(image[sectors])+1)*512 + int(binary.LittleEndian.Uint32(image[payloadOffset:]))
		end := start + int(binary.LittleEndian.Uint32(image[payloadLength:]))
		if end > len(image) || end-start < 8 {
			return nil, errors.New("the bzImage is cut short")
		}
		// The unpacked size is added to it, but for gzip, which ends with that anyway.
		image = image[start:end]
		if !bytes.HasPrefix(image, gzipMagic) {
			image = image[:len(image)-4]
		}
	}
	if image, err = decompress(image); err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(image))
	switch {
	case err != nil || !releasePattern.Match(image):
		return nil, errors.New("it is not a whole Linux kernel")
	case file.Machine != elf.EM_X86_64:
		return nil, fmt.Errorf("it is for %v", file.Machine)
	}
	return image, nil
}

var gzipMagic = []byte{0x1f, 0x8b}

// decompress returns what is not compressed as it is.
func decompress(content []byte) (plain []byte, err error) {
	var r io.Reader = bytes.NewReader(content)
	switch {
	case bytes.HasPrefix(content, gzipMagic):
		r, err = gzip.NewReader(r)
	case bytes.HasPrefix(content, []byte("\xfd7zXZ")):
		r, err = xz.NewReader(r, maxSize/4)
	case bytes.HasPrefix(content, []byte("\x02\x21\x4c\x18")):
		r = lz4.NewReader(r)
	case bytes.HasPrefix(content, []byte("\x28\xb5\x2f\xfd")):
		r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // which starts nothing that must be closed
	default:
		return content, nil
	}
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(r, maxSize))
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged or cut short: %w", err)
	}
	return plain, nil
}
