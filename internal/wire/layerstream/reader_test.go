package layerstream_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

func TestReadReferencesToTheBase(t *testing.T) {
	in := layerstream.NewReader(bytes.NewReader(encode(t, func(out *layerstream.Writer) {
		require.NoError(t, out.Keep(1<<40))
		require.NoError(t, out.Entry(layerstream.SameTree, &snapshotpb.Entry{Path: []byte("src"), Inode: 7}))
		require.NoError(t, out.Keep(-1))
	})))

	frame, err := in.Next()
	require.NoError(t, err)
	require.Equal(t, layerstream.Frame{Kind: layerstream.Keep, Length: 1 << 40}, frame)

	frame, err = in.Next()
	require.NoError(t, err)
	require.Equal(t, layerstream.SameTree, frame.Kind)
	require.Equal(t, "src", string(frame.Entry.GetPath()))
	require.EqualValues(t, 7, frame.Entry.GetInode())

	_, err = in.Next()
	require.ErrorContains(t, err, "too long")
	require.NotErrorIs(t, err, io.EOF)
}
