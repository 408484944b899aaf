package mask

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxWindow is the most memory that RFC 9659 lets a zstd reply ask for.
const maxWindow = 8 << 20

type encoder interface {
	io.WriteCloser
	Flush() error
}

// coding opens a stream of one Content-Encoding, and starts another like it.
type coding func(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error)

var codings = map[string]coding{"gzip": recodeGzip, "x-gzip": recodeGzip, "deflate": recodeDeflate, "br": recodeBrotli, "zstd": recodeZstd}

func recodeGzip(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	w, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // the level is valid
	r, err := gzip.NewReader(from)
	return r, w, err
}

// recodeDeflate takes zlib, as the standard says, or the bare stream that some servers send.
func recodeDeflate(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	if head, _ := from.Peek(2); len(head) < 2 || head[0]&0x0f != 8 || (int(head[0])<<8|int(head[1]))%31 != 0 {
		w, err := flate.NewWriter(to, flate.BestSpeed)
		return flate.NewReader(from), w, err
	}
	w, _ := zlib.NewWriterLevel(to, zlib.BestSpeed) // the level is valid
	r, err := zlib.NewReader(from)
	return r, w, err
}

func recodeBrotli(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	return brotli.NewReader(from), brotli.NewWriterOptions(to, brotli.WriterOptions{Quality: 2, LGWin: 18}), nil
}

func recodeZstd(from *bufio.Reader, to io.Writer) (io.Reader, encoder, error) {
	// With one thread each, neither holds anything that must be closed.
	r, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, nil, err
	}
	w, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<18))
	return r, w, err
}

// Readable narrows an Accept-Encoding to the codings that can be masked.
func Readable(accepted string) string {
	var kept []string
	for item := range strings.SplitSeq(accepted, ",") {
		name, _, _ := strings.Cut(strings.ToLower(item), ";")
		name = strings.TrimSpace(name)
		if codings[name] != nil || name == "identity" {
			kept = append(kept, item)
		}
	}
	if len(kept) == 0 {
		return "identity"
	}
	return strings.TrimSpace(strings.Join(kept, ","))
}

// Body masks the body of a response. One that is compressed is compressed again
// in the same coding, so it loses its length. It fails if the body cannot be read.
func (r *Reply) Body(res *http.Response) error {
	name := strings.ToLower(strings.TrimSpace(strings.Join(res.Header.Values("Content-Encoding"), ",")))
	body := res.Body
	switch inner := res.Header.Get("Grpc-Encoding") + res.Header.Get("Connect-Content-Encoding"); {
	case inner != "" && inner != "identity":
		return fmt.Errorf("its messages are compressed with %.40q", inner)
	case body == http.NoBody || res.ContentLength == 0 || res.Request.Method == http.MethodHead || res.StatusCode == http.StatusNotModified:
	case name == "" || name == "identity":
		res.Body = readCloser{r.Stream(body), body.Close}
	case codings[name] == nil:
		return fmt.Errorf("it is compressed with %.40q", name)
	case res.StatusCode == http.StatusPartialContent:
		return fmt.Errorf("it is a part of a %s stream", name)
	default:
		out, in := io.Pipe()
		// Not before the first read: reaching the end writes the trailers, whose names the caller has yet to look at.
		begin := sync.OnceFunc(func() { go func() { in.CloseWithError(r.recode(codings[name], body, in)) }() })
		res.Body = readCloser{lazy{out, begin}, func() error { _ = out.Close(); return body.Close() }}
		res.ContentLength = -1
		res.Header.Del("Content-Length")
	}
	return nil
}

func (r *Reply) recode(open coding, from io.Reader, to io.Writer) error {
	source := bufio.NewReader(from)
	buffered := bufio.NewWriterSize(to, 32<<10)
	if _, err := source.Peek(1); err != nil {
		return err // an empty body stays so
	}
	plain, packed, err := open(source, buffered)
	if err != nil {
		return err
	}
	if _, err := io.Copy(flushing{packed, buffered}, r.Stream(plain)); err != nil {
		return err
	}
	if err := packed.Close(); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, source); err != nil { // trailers come after the last byte
		return err
	}
	return buffered.Flush()
}

// flushing passes each write on at once, so that a compressed stream of events stays a stream.
type flushing struct {
	packed   encoder
	buffered *bufio.Writer
}

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.packed.Write(p)
	if err == nil {
		err = f.packed.Flush()
	}
	if err == nil {
		err = f.buffered.Flush()
	}
	return n, err
}

type readCloser struct {
	io.Reader
	close func() error
}

func (r readCloser) Close() error { return r.close() }

type lazy struct {
	io.Reader
	begin func()
}

func (l lazy) Read(p []byte) (int, error) {
	l.begin()
	return l.Reader.Read(p)
}
