package cells

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

func TestRunReturnsTheOutputOfACellThatFinishesJustAsTheWaitEnds(t *testing.T) {
	storage, err := os.Create(filepath.Join(t.TempDir(), "spool"))
	require.NoError(t, err)
	defer storage.Close()

	req := &guestpb.CellRequest{Id: "cell", Linger: true}
	c := newCell(req, &codeContext{}, outputlog.NewSpool(storage, 4<<20, 1<<20).NewLog())
	c.addOutput(&guestpb.CellOutput{Stdout: "hello"})
	// The cell is halfway through finish: it has its end time, but its done channel is still open.
	c.update(func(info *guestpb.Cell) { info.EndedAt = timestamppb.Now() })

	expired, cancel := context.WithCancel(t.Context())
	cancel()
	res, err := (&Service{cells: []*cell{c}}).Run(expired, req)
	require.NoError(t, err)
	require.NotNil(t, res.GetCell().GetEndedAt())
	require.Len(t, res.GetOutputs(), 1)
	require.Equal(t, "hello", res.GetOutputs()[0].GetStdout())
}
