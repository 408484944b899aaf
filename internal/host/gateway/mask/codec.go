package mask

import (
	"bufio"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow is the largest window that RFC 9659 lets a zstd response require.
const maxZstdWindow = 8 << 20

type encoder interface {
	io.WriteCloser
	Flush() error
}

// codec returns a decompressor that reads from one stream, and a compressor for the same format that writes to another.
type codec func(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error)

// codecs is indexed by Content-Encoding.
var codecs = map[string]codec{
	"gzip":    gzipCodec,
	"x-gzip":  gzipCodec,
	"deflate": deflateCodec,
	"br":      brotliCodec,
	"zstd":    zstdCodec,
}

func gzipCodec(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	reader, err := gzip.NewReader(from)
	if err != nil {
		return nil, nil, fmt.Errorf("read the gzip header: %w", err)
	}
	writer, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // Only an invalid level fails.
	return reader, writer, nil
}

// deflateCodec accepts zlib, as the HTTP standard requires, and also the raw DEFLATE stream that some servers send.
func deflateCodec(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	if !hasZlibHeader(from) {
		writer, _ := flate.NewWriter(to, flate.BestSpeed) // Only an invalid level fails.
		return flate.NewReader(from), writer, nil
	}

	reader, err := zlib.NewReader(from)
	if err != nil {
		return nil, nil, fmt.Errorf("read the zlib header: %w", err)
	}
	writer, _ := zlib.NewWriterLevel(to, zlib.BestSpeed) // Only an invalid level fails.
	return reader, writer, nil
}

// hasZlibHeader checks the compression method and the checksum in the two-byte header of RFC 1950.
func hasZlibHeader(from *bufio.Reader) bool {
	const methodDeflate = 8
	header, err := from.Peek(2)
	if err != nil {
		return false
	}
	return header[0]&0x0f == methodDeflate && (int(header[0])<<8|int(header[1]))%31 == 0
}

func brotliCodec(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	return brotli.NewReader(from), brotli.NewWriterOptions(to, brotli.WriterOptions{Quality: 2, LGWin: 18}), nil
}

func zstdCodec(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	// With a concurrency of 1, neither side starts goroutines, so neither leaks if it is not closed.
	reader, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return nil, nil, fmt.Errorf("create a zstd decoder: %w", err)
	}
	writer, err := zstd.NewWriter(to,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<18))
	if err != nil {
		return nil, nil, fmt.Errorf("create a zstd encoder: %w", err)
	}
	return reader, writer, nil
}
