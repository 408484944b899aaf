package middleware

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

func TestAFullDiskIsNotAnInternalError(t *testing.T) {
	full := os.WriteFile("/dev/full", []byte("x"), 0)
	require.Equal(t, errdefs.StorageFull, PublicError(t.Context(), full).Code)
	sandboxFull := errdefs.New(errdefs.DiskFull, "%v", full)
	require.Equal(t, errdefs.DiskFull, PublicError(t.Context(), sandboxFull).Code)
	require.Equal(t, errdefs.Internal, PublicError(t.Context(), errors.New("something else")).Code)
}

func TestACancelledRequestReportsWhyItWasCancelled(t *testing.T) {
	for cause, want := range map[error]errdefs.Code{
		errdefs.New(errdefs.Unauthenticated, "the key was revoked"): errdefs.Unauthenticated,
		context.Canceled: errdefs.Unavailable,
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		require.Equal(t, want, PublicError(ctx, errors.New("a consequence")).Code)
	}
}
