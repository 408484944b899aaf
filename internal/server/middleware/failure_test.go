package middleware

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

func TestAFullDiskIsNoInternalError(t *testing.T) {
	full := os.WriteFile("/dev/full", []byte("x"), 0)
	require.Equal(t, errdefs.StorageFull, Explain(t.Context(), full).Code)
	require.Equal(t, errdefs.DiskFull, Explain(t.Context(), errdefs.New(errdefs.DiskFull, "%v", full)).Code, "that of a sandbox")
	require.Equal(t, errdefs.Internal, Explain(t.Context(), errors.New("something else")).Code)
}
