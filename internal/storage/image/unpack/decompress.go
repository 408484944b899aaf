package unpack

import (
	"archive/tar"
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
)

// The first bytes of each compressed format. A bzip2 stream has its block size between the two parts.
const (
	gzipMagic       = "\x1f\x8b\x08"
	zstdMagic       = "\x28\xb5\x2f\xfd"
	xzMagic         = "\xfd7zXZ\x00"
	bzip2Magic      = "BZh"
	bzip2BlockMagic = "1AY&SY"
	longestMagic    = len(bzip2Magic) + 1 + len(bzip2BlockMagic)
)

// maxZstdWindow bounds the memory that an untrusted stream can demand.
const maxZstdWindow = 128 << 20

// decompress decodes a gzip, zstd, xz or bzip2 stream, and passes any other stream through.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	start, err := buffered.Peek(longestMagic)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read the first bytes: %w", err)
	}

	magic := string(start)
	switch {
	case strings.HasPrefix(magic, gzipMagic):
		plain, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("read the gzip header: %w", err)
		}
		return plain, nil
	case strings.HasPrefix(magic, zstdMagic):
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, fmt.Errorf("create a zstd decoder: %w", err)
		}
		return plain.IOReadCloser(), nil
	case strings.HasPrefix(magic, xzMagic):
		plain, err := xz.NewReader(buffered, 0)
		if err != nil {
			return nil, fmt.Errorf("read the xz header: %w", err)
		}
		return io.NopCloser(plain), nil
	case strings.HasPrefix(magic, bzip2Magic) && strings.HasSuffix(magic, bzip2BlockMagic):
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	default:
		return io.NopCloser(buffered), nil
	}
}

// IsArchive reports whether a stream starts like a tar archive, compressed or not.
func IsArchive(r io.Reader) bool {
	plain, err := decompress(r)
	if err != nil {
		return false
	}
	defer plain.Close()

	_, err = tar.NewReader(plain).Next()
	return err == nil || errors.Is(err, tar.ErrInsecurePath)
}
