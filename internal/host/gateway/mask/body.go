package mask

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// FilterAcceptEncoding removes from the value of an Accept-Encoding header the codings that MaskBody cannot read.
func FilterAcceptEncoding(accepted string) string {
	var supported []string
	for item := range strings.SplitSeq(accepted, ",") {
		name, _, _ := strings.Cut(strings.ToLower(item), ";")
		name = strings.TrimSpace(name)
		if codecs[name] != nil || name == "identity" {
			supported = append(supported, item)
		}
	}
	if len(supported) == 0 {
		return "identity"
	}
	return strings.TrimSpace(strings.Join(supported, ","))
}

// MaskBody replaces the body of a response with a masked stream. A compressed body is compressed again with the same
// coding, and so loses its Content-Length. If MaskBody returns an error, the body cannot be searched and must not be
// passed on.
func (m *Masker) MaskBody(res *http.Response) error {
	messageCoding := res.Header.Get("Grpc-Encoding") + res.Header.Get("Connect-Content-Encoding")
	if !isIdentity(messageCoding) {
		return fmt.Errorf("its messages are compressed with %.40q", messageCoding)
	}
	if hasNoBody(res) {
		return nil
	}

	coding := strings.ToLower(strings.TrimSpace(strings.Join(res.Header.Values("Content-Encoding"), ",")))
	if isIdentity(coding) {
		res.Body = maskedBody{Reader: m.MaskStream(res.Body), Closer: res.Body}
		return nil
	}
	if codecs[coding] == nil {
		return fmt.Errorf("it is compressed with %.40q", coding)
	}
	if res.StatusCode == http.StatusPartialContent {
		return fmt.Errorf("it is only a part of a %s stream", coding)
	}

	res.Body = m.newRecompressedBody(codecs[coding], res.Body)
	res.ContentLength = -1
	res.Header.Del("Content-Length")
	return nil
}

func isIdentity(coding string) bool { return coding == "" || coding == "identity" }

func hasNoBody(res *http.Response) bool {
	return res.Body == http.NoBody || res.ContentLength == 0 ||
		res.Request.Method == http.MethodHead || res.StatusCode == http.StatusNotModified
}

type maskedBody struct {
	io.Reader
	io.Closer
}

// recompressedBody is a response body that a goroutine decompresses, masks and compresses again.
type recompressedBody struct {
	original io.ReadCloser
	output   *io.PipeReader
	// start starts the goroutine, once. That has to wait for the first Read: reaching the end of the original body
	// fills in the response's trailers, which would race with the caller reading their names.
	start func()
}

func (m *Masker) newRecompressedBody(newCodec codec, original io.ReadCloser) *recompressedBody {
	output, input := io.Pipe()
	start := sync.OnceFunc(func() {
		go func() { input.CloseWithError(m.recompress(newCodec, original, input)) }()
	})
	return &recompressedBody{original: original, output: output, start: start}
}

func (b *recompressedBody) Read(p []byte) (int, error) {
	b.start()
	return b.output.Read(p)
}

func (b *recompressedBody) Close() error {
	_ = b.output.Close() // Closing a pipe cannot fail.
	return b.original.Close()
}

func (m *Masker) recompress(newCodec codec, from io.Reader, to io.Writer) error {
	source := bufio.NewReader(from)
	if _, err := source.Peek(1); err != nil {
		return err //nolint:wrapcheck // An empty body stays empty: its reader gets this io.EOF.
	}

	buffered := bufio.NewWriterSize(to, 32<<10)
	plain, compressor, err := newCodec(source, buffered)
	if err != nil {
		return fmt.Errorf("open the compressed reply: %w", err)
	}
	if _, err := io.Copy(flushingWriter{compressor, buffered}, m.MaskStream(plain)); err != nil {
		return fmt.Errorf("recompress the reply: %w", err)
	}
	if err := compressor.Close(); err != nil {
		return fmt.Errorf("finish compressing the reply: %w", err)
	}

	// The trailers arrive only once the original body has been read to its very end.
	if _, err := io.Copy(io.Discard, source); err != nil {
		return fmt.Errorf("read the end of the reply: %w", err)
	}
	if err := buffered.Flush(); err != nil {
		return fmt.Errorf("write the end of the reply: %w", err)
	}
	return nil
}

// flushingWriter flushes after every write, so that the events of a compressed stream are not delayed.
type flushingWriter struct {
	compressor encoder
	buffered   *bufio.Writer
}

func (w flushingWriter) Write(p []byte) (int, error) {
	n, err := w.compressor.Write(p)
	if err != nil {
		return n, err
	}
	if err := w.compressor.Flush(); err != nil {
		return n, err
	}
	return n, w.buffered.Flush()
}
