package mask

import (
	"bufio"
	"bytes"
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

var secretPatterns = Compile(secret)

func newMasker() *Masker { return NewMasker(secretPatterns) }

func TestEverySpellingIsMasked(t *testing.T) {
	for _, echo := range []string{
		secret,
		`sk-sk-a%2Fb%2Bc%22d%3C0123456789`,
		`sk-sk-a\/b+c\"d<0123456789`,
		`sk-sk-a/b+c\"d\u003c0123456789`,
		`sk-sk-a/b+c&#34;d&lt;0123456789`,
	} {
		require.Equal(t, "sk-"+strings.Repeat("*", len(echo))+"!", newMasker().MaskText("sk-"+echo+"!"))
	}
	for _, before := range []string{"", "u:", "us:", "use:"} {
		require.Contains(t, newMasker().MaskText(toBase64(before+secret+"!")), strings.Repeat("*", 30))
	}
	require.Equal(t, "password ********", NewMasker(Compile("me:hunter22")).MaskText("password hunter22"))
}

// choppedReader returns its data in short reads, whose sizes cycle through a list.
type choppedReader struct{ data, sizes []byte }

func (p *choppedReader) Read(out []byte) (int, error) {
	if len(p.data) == 0 {
		return 0, io.EOF
	}
	p.sizes = append(p.sizes[1:], p.sizes[0])
	n := copy(out, p.data[:min(len(p.data), 1+int(p.sizes[0]))])
	p.data = p.data[n:]
	return n, nil
}

// checkStreamMatchesText compares MaskStream with MaskText. Only the first few bytes of a secret may differ.
// Each @ in text stands for the secret.
func checkStreamMatchesText(t testing.TB, text string, sizes []byte) {
	text = strings.ReplaceAll(text, "@", secret)
	got, err := io.ReadAll(newMasker().MaskStream(&choppedReader{[]byte(text), append([]byte{0}, sizes...)}))
	require.NoError(t, err)
	require.Len(t, got, len(text))
	want := newMasker().MaskText(text)
	shown := 0
	require.NotContains(t, want, secret)
	for i := range got {
		if got[i] == want[i] {
			shown = 0
			continue
		}
		shown++
		require.Equal(t, text[i], got[i], "byte %d of %q", i, text)
		require.Less(t, shown, MinSecretLength, "%q became %q", text, got)
	}
}

func TestAStreamIsMaskedHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	rounds := 3000
	if testing.Short() {
		rounds = 200
	}
	for range rounds {
		var text string
		for range random.IntN(8) {
			text += []string{"@", "sk-", "s", "x", secret[:random.IntN(len(secret))], "\n\n"}[random.IntN(6)]
		}
		checkStreamMatchesText(t, text, []byte{byte(random.IntN(4)), byte(random.IntN(40))})
	}
}

func FuzzStream(f *testing.F) {
	f.Add("sk-@@sk-sk-a", []byte{3, 9})
	f.Fuzz(func(t *testing.T, text string, sizes []byte) { checkStreamMatchesText(t, text, sizes) })
}

func TestBrokenStreamDoesNotReleaseAPartialSecret(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("a"+secret[:20]), iotest.ErrReader(io.ErrUnexpectedEOF))
	got, err := io.ReadAll(newMasker().MaskStream(broken))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Equal(t, "a", string(got))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func response(coding string, body io.ReadCloser) *http.Response {
	return &http.Response{
		StatusCode:    http.StatusOK,
		Header:        http.Header{"Content-Encoding": {coding}},
		ContentLength: -1,
		Body:          body,
		Request:       &http.Request{},
	}
}

// Each line is read before the next is written, so the test hangs if the masker delays a line.
func TestCompressedStreamsAreMaskedAsTheyCome(t *testing.T) {
	for _, c := range []struct {
		coding     string
		compress   func(io.Writer) encoder
		decompress func(io.Reader) io.Reader
	}{
		{
			"GZIP",
			func(w io.Writer) encoder { return gzip.NewWriter(w) },
			func(r io.Reader) io.Reader { return must(gzip.NewReader(r)) },
		},
		{
			"deflate",
			func(w io.Writer) encoder { return zlib.NewWriter(w) },
			func(r io.Reader) io.Reader { return must(zlib.NewReader(r)) },
		},
		{
			"deflate",
			func(w io.Writer) encoder { return must(flate.NewWriter(w, 5)) },
			func(r io.Reader) io.Reader { return flate.NewReader(r) },
		},
		{
			"br",
			func(w io.Writer) encoder { return brotli.NewWriter(w) },
			func(r io.Reader) io.Reader { return brotli.NewReader(r) },
		},
		{
			"zstd",
			func(w io.Writer) encoder { return must(zstd.NewWriter(w)) },
			func(r io.Reader) io.Reader { return must(zstd.NewReader(r, zstd.WithDecoderConcurrency(1))) },
		},
	} {
		body, server := io.Pipe()
		res := response(c.coding, body)
		next := make(chan struct{})
		require.NoError(t, newMasker().MaskBody(res))
		go func() {
			compressor := c.compress(server)
			for range 3 {
				_, _ = io.WriteString(compressor, "data: "+secret+" thanks\n")
				_ = compressor.Flush()
				<-next
			}
			server.CloseWithError(compressor.Close())
		}()
		lines := bufio.NewReader(c.decompress(res.Body))
		for range 3 {
			require.Equal(t, "data: "+strings.Repeat("*", len(secret))+" thanks\n", must(lines.ReadString('\n')), c.coding)
			next <- struct{}{}
		}
		rest, err := io.ReadAll(lines)
		require.NoError(t, err)
		require.Empty(t, rest)
	}
}

func TestUnreadableBodiesAreRefused(t *testing.T) {
	for _, coding := range []string{"compress", "gzip, br"} {
		require.Error(t, newMasker().MaskBody(response(coding, io.NopCloser(nil))))
	}
	part := response("gzip", io.NopCloser(nil))
	part.StatusCode = http.StatusPartialContent
	require.Error(t, newMasker().MaskBody(part))
	require.Equal(t, "identity", FilterAcceptEncoding("compress, *"))
}

func FuzzBody(f *testing.F) {
	f.Add(uint8(0), []byte(secret))
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		res := response([]string{"gzip", "deflate", "br", "zstd"}[which%4], io.NopCloser(bytes.NewReader(body)))
		require.NoError(t, newMasker().MaskBody(res))
		defer res.Body.Close()
		got, _ := io.ReadAll(io.LimitReader(res.Body, 1<<20))
		require.NotContains(t, string(got), secret)
	})
}
