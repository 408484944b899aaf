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

// Offsets in the header of a bzImage, from the kernel's Documentation/arch/x86/boot.rst.
const (
	setupSectorsAt  = 0x1f1
	headerMagicAt   = 0x202
	payloadOffsetAt = 0x248
	payloadLengthAt = 0x24c
)

// The first bytes of each compression format that kernels and their packages use.
var (
	gzipMagic = []byte("\x1f\x8b")
	xzMagic   = []byte("\xfd7zXZ")
	lz4Magic  = []byte("\x02\x21\x4c\x18")
	zstdMagic = []byte("\x28\xb5\x2f\xfd")
)

// extractELF returns the ELF kernel in a bzImage or in a possibly compressed vmlinux. Firecracker needs the ELF form,
// and QEMU boots it faster.
func extractELF(image []byte) ([]byte, error) {
	if isBzImage(image) {
		payload, err := bzImagePayload(image)
		if err != nil {
			return nil, err
		}
		image = payload
	}
	vmlinux, err := decompress(image)
	if err != nil {
		return nil, err
	}

	file, err := elf.NewFile(bytes.NewReader(vmlinux))
	if err != nil || !releasePattern.Match(vmlinux) {
		return nil, errors.New("the file is not a whole Linux kernel")
	}
	if file.Machine != elf.EM_X86_64 {
		return nil, fmt.Errorf("the kernel is for %v", file.Machine)
	}
	return vmlinux, nil
}

func isBzImage(image []byte) bool {
	return len(image) > payloadLengthAt+4 && bytes.HasPrefix(image[headerMagicAt:], []byte("HdrS"))
}

// bzImagePayload returns the compressed kernel within a bzImage.
func bzImagePayload(image []byte) ([]byte, error) {
	setupSize := (int(image[setupSectorsAt]) + 1) * 512
	start := setupSize + int(binary.LittleEndian.Uint32(image[payloadOffsetAt:]))
	end := start + int(binary.LittleEndian.Uint32(image[payloadLengthAt:]))
	if end > len(image) || end-start < 8 {
		return nil, errors.New("the bzImage is cut short")
	}

	// The payload ends with four bytes that give its uncompressed size. Only in gzip are they part of the format.
	payload := image[start:end]
	if bytes.HasPrefix(payload, gzipMagic) {
		return payload, nil
	}
	return payload[:len(payload)-4], nil
}

// decompress detects the compression format of content and undoes it. Uncompressed content is returned unchanged.
func decompress(content []byte) ([]byte, error) {
	source := bytes.NewReader(content)
	var decoder io.Reader
	var err error
	switch {
	case bytes.HasPrefix(content, gzipMagic):
		decoder, err = gzip.NewReader(source)
	case bytes.HasPrefix(content, xzMagic):
		decoder, err = xz.NewReader(source, maxSize/4)
	case bytes.HasPrefix(content, lz4Magic):
		decoder = lz4.NewReader(source)
	case bytes.HasPrefix(content, zstdMagic):
		// With a concurrency of 1 the decoder starts no goroutine, so it need not be closed.
		decoder, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1))
	default:
		return content, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the compressed data is damaged or cut short: %w", err)
	}

	plain, err := io.ReadAll(io.LimitReader(decoder, maxSize))
	if err != nil {
		return nil, fmt.Errorf("the compressed data is damaged or cut short: %w", err)
	}
	return plain, nil
}
