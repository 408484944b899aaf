package edge

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/fault"
)

func TestAFullDiskIsNoInternalError(t *testing.T) {
	full := os.WriteFile("/dev/full", []byte("x"), 0)
	require.Equal(t, fault.StorageFull, Explain(t.Context(), full).Code)
	require.Equal(t, fault.DiskFull, Explain(t.Context(), fault.New(fault.DiskFull, "%v", full)).Code, "that of a sandbox")
	require.Equal(t, fault.Internal, Explain(t.Context(), errors.New("something else")).Code)
}
