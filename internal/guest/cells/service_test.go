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

func TestACellThatEndsJustAsTheWaitDoesHasItsOutput(t *testing.T) {
	storage, err := os.Create(filepath.Join(t.TempDir(), "spool"))
	require.NoError(t, err)
	defer storage.Close()
	req := &guestpb.CellRequest{Id: "cell", Linger: true}
	c := newCell(req, &session{}, outputlog.New(storage, 4<<20, 1<<20).NewLog())
	c.add(&guestpb.CellOutput{Stdout: "said"})
	c.update(func(info *guestpb.Cell) { info.EndedAt = timestamppb.Now() })

	over, cancel := context.WithCancel(t.Context())
	cancel()
	res, err := (&Service{cells: []*cell{c}}).Run(over, req)
	require.NoError(t, err)
	require.NotNil(t, res.GetCell().GetEndedAt())
	require.Len(t, res.GetOutputs(), 1)
	require.Equal(t, "said", res.GetOutputs()[0].GetStdout())
}
