package mask

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

const secret = `sk-sk-a/b+c"d<0123456789`

func reply() *Reply { return NewReply(New(secret)) }

func TestEverySpellingIsMasked(t *testing.T) {
	for _, echo := range []string{
		secret, `sk-sk-a%2Fb%2Bc%22d%3C0123456789`, `sk-sk-a\/b+c\"d<0123456789`, `sk-sk-a/b+c\"d\u003c0123456789`, `sk-sk-a/b+c&#34;d&lt;0123456789`,
	} {
		require.Equal(t, "sk-"+strings.Repeat("*", len(echo))+"!", reply().Text("sk-"+echo+"!"))
	}
	for _, before := range []string{"", "u:", "us:", "use:"} {
		require.Contains(t, reply().Text(base64.StdEncoding.EncodeToString([]byte(before+secret+"!"))), strings.Repeat("*", 30))
	}
	require.Equal(t, "password ********", NewReply(New("me:hunter22")).Text("password hunter22"))
}

// pieces returns its data in reads of the sizes given, over and over.
type pieces struct{ data, sizes []byte }

func (p *pieces) Read(out []byte) (int, error) {
	if len(p.data) == 0 {
		return 0, io.EOF
	}
	p.sizes = append(p.sizes[1:], p.sizes[0])
	n := copy(out, p.data[:min(len(p.data), 1+int(p.sizes[0]))])
	p.data = p.data[n:]
	return n, nil
}

// agreesWithTheWhole checks a stream against masking at once: only the first few bytes of a secret may differ.
func agreesWithTheWhole(t testing.TB, text string, sizes []byte) {
	text = strings.ReplaceAll(text, "@", secret)
	got, err := io.ReadAll(reply().Stream(&pieces{[]byte(text), append([]byte{0}, sizes...)}))
	require.NoError(t, err)
	require.Len(t, got, len(text))
	want := reply().Text(text)
	shown := 0
	require.NotContains(t, want, secret)
	for i := range got {
		shown++
		if got[i] == want[i] {
			shown = 0
		} else {
			require.Equal(t, text[i], got[i], "byte %d of %q", i, text)
		}
		require.Less(t, shown, MinSecret, "%q became %q", text, got)
	}
}

func TestAStreamIsMaskedHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 3000 {
		var text string
		for range random.IntN(8) {
			text += []string{"@", "sk-", "s", "x", secret[:random.IntN(len(secret))], "\n\n"}[random.IntN(6)]
		}
		agreesWithTheWhole(t, text, []byte{byte(random.IntN(4)), byte(random.IntN(40))})
	}
}

func FuzzStream(f *testing.F) {
	f.Add("sk-@@sk-sk-a", []byte{3, 9})
	f.Fuzz(func(t *testing.T, text string, sizes []byte) { agreesWithTheWhole(t, text, sizes) })
}

func TestAStreamThatBreaksKeepsWhatItHeld(t *testing.T) {
	got, err := io.ReadAll(reply().Stream(io.MultiReader(strings.NewReader("a"+secret[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, "a", string(got))
}

func first[T any](value T, _ error) T { return value }

func response(coding string, body io.ReadCloser) *http.Response {
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Encoding": {coding}}, ContentLength: -1, Body: body, Request: &http.Request{},
	}
}

// Each line is read before the next is written, so one that is held back hangs the test.
func TestCompressedStreamsAreMaskedAsTheyCome(t *testing.T) {
	for _, c := range []struct {
		coding string
		pack   func(io.Writer) encoder
		unpack func(io.Reader) io.Reader
	}{
		{"GZIP", func(w io.Writer) encoder { return gzip.NewWriter(w) }, func(r io.Reader) io.Reader { return first(gzip.NewReader(r)) }},
		{"deflate", func(w io.Writer) encoder { return zlib.NewWriter(w) }, func(r io.Reader) io.Reader { return first(zlib.NewReader(r)) }},
		{"deflate", func(w io.Writer) encoder { return first(flate.NewWriter(w, 5)) }, func(r io.Reader) io.Reader { return flate.NewReader(r) }},
		{"br", func(w io.Writer) encoder { return brotli.NewWriter(w) }, func(r io.Reader) io.Reader { return brotli.NewReader(r) }},
		{"zstd", func(w io.Writer) encoder { return first(zstd.NewWriter(w)) }, func(r io.Reader) io.Reader { return first(zstd.NewReader(r, zstd.WithDecoderConcurrency(1))) }},
	} {
		body, server := io.Pipe()
		res := response(c.coding, body)
		next := make(chan struct{})
		require.NoError(t, reply().Body(res))
		go func() {
			packed := c.pack(server)
			for range 3 {
				_, _ = io.WriteString(packed, "data: "+secret+" thanks\n")
				_ = packed.Flush()
				<-next
			}
			server.CloseWithError(packed.Close())
		}()
		lines := bufio.NewReader(c.unpack(res.Body))
		for range 3 {
			require.Equal(t, "data: "+strings.Repeat("*", len(secret))+" thanks\n", first(lines.ReadString('\n')), c.coding)
			next <- struct{}{}
		}
		rest, err := io.ReadAll(lines)
		require.NoError(t, err)
		require.Empty(t, rest)
	}
}

func TestWhatCannotBeReadIsNotPassedOn(t *testing.T) {
	for _, coding := range []string{"compress", "gzip, br"} {
		require.Error(t, reply().Body(response(coding, io.NopCloser(nil))))
	}
	part := response("gzip", io.NopCloser(nil))
	part.StatusCode = http.StatusPartialContent
	require.Error(t, reply().Body(part))
	require.Equal(t, "identity", Readable("compress, *"))
}

func FuzzBody(f *testing.F) {
	f.Add(uint8(0), []byte(secret))
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		res := response([]string{"gzip", "deflate", "br", "zstd"}[which%4], io.NopCloser(bytes.NewReader(body)))
		require.NoError(t, reply().Body(res))
		defer res.Body.Close()
		got, _ := io.ReadAll(io.LimitReader(res.Body, 1<<20))
		require.NotContains(t, string(got), secret)
	})
}
