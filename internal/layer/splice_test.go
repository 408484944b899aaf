package layer_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/layer"
)

func stream(t *testing.T, write func(*layer.Writer)) []byte {
	t.Helper()
	var buffer bytes.Buffer
	out := layer.NewWriter(&buffer)
	write(out)
	require.NoError(t, out.Close(nil))
	return buffer.Bytes()
}

func splice(first, last []byte) ([]byte, error) {
	spliced := layer.Splice(io.NewSectionReader(bytes.NewReader(first), 0, int64(len(first))), bytes.NewReader(last))
	defer spliced.Close()
	return io.ReadAll(spliced)
}

func TestSplice(t *testing.T) {
	data := func(out *layer.Writer, text string) { require.NoError(t, out.Frame(layer.Data, []byte(text))) }
	var kept layer.Range
	first := stream(t, func(out *layer.Writer) {
		data(out, "stale")
		kept.Start = out.Offset()
		data(out, "a long run of bytes that has not changed")
		require.NoError(t, out.Hole(1<<30))
		kept.End = out.Offset()
	})
	repeating := func(ranges ...layer.Range) []byte {
		return stream(t, func(out *layer.Writer) {
			data(out, "fresh")
			for _, r := range ranges {
				require.NoError(t, out.Repeat(r))
			}
		})
	}
	got, err := splice(first, repeating(kept))
	require.NoError(t, err)
	require.Equal(t, bytes.Replace(first, []byte("stale"), []byte("fresh"), 1), got)

	whole := repeating(kept)
	for name, last := range map[string][]byte{
		"more than the first pass has": repeating(kept, kept),
		"past its end":                 repeating(layer.Range{Start: kept.End, End: kept.End + 10}),
		"before its start":             repeating(layer.Range{Start: -1, End: 1}),
		"backwards":                    repeating(layer.Range{Start: 5, End: 1}),
		"cut short":                    whole[:len(whole)-2],
	} {
		_, err := splice(first, last)
		require.Error(t, err, name)
	}
}
