package layerstream_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

func encode(t *testing.T, write func(*layerstream.Writer)) []byte {
	t.Helper()
	var buffer bytes.Buffer
	out := layerstream.NewWriter(&buffer)
	write(out)
	require.NoError(t, out.Close(nil))
	return buffer.Bytes()
}

func splice(first, last []byte) ([]byte, error) {
	firstPass := io.NewSectionReader(bytes.NewReader(first), 0, int64(len(first)))
	spliced := layerstream.Splice(firstPass, bytes.NewReader(last))
	defer spliced.Close()
	return io.ReadAll(spliced)
}

func TestSplice(t *testing.T) {
	writeData := func(out *layerstream.Writer, text string) {
		require.NoError(t, out.Frame(layerstream.Data, []byte(text)))
	}
	var unchanged layerstream.Range
	first := encode(t, func(out *layerstream.Writer) {
		writeData(out, "stale")
		require.NoError(t, out.Keep(1<<40))
		unchanged.Start = out.Offset()
		writeData(out, "a long run of bytes that has not changed")
		require.NoError(t, out.Hole(1<<30))
		unchanged.End = out.Offset()
	})
	repeating := func(ranges ...layerstream.Range) []byte {
		return encode(t, func(out *layerstream.Writer) {
			writeData(out, "fresh")
			require.NoError(t, out.Keep(1<<40))
			for _, r := range ranges {
				require.NoError(t, out.Repeat(r))
			}
		})
	}
	got, err := splice(first, repeating(unchanged))
	require.NoError(t, err)
	require.Equal(t, bytes.Replace(first, []byte("stale"), []byte("fresh"), 1), got)

	whole := repeating(unchanged)
	for name, last := range map[string][]byte{
		"more than the first pass has": repeating(unchanged, unchanged),
		"past its end":                 repeating(layerstream.Range{Start: unchanged.End, End: unchanged.End + 10}),
		"before its start":             repeating(layerstream.Range{Start: -1, End: 1}),
		"backwards":                    repeating(layerstream.Range{Start: 5, End: 1}),
		"truncated":                    whole[:len(whole)-2],
	} {
		_, err := splice(first, last)
		require.Error(t, err, name)
	}
}
