package ingress

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

func TestVisitorsLearnNothingAboutTheServer(t *testing.T) {
	t.Parallel()
	const detail = "the bucket's name"
	for err, status := range map[error]int{
		errors.New(detail): http.StatusBadGateway,
		errdefs.New(errdefs.StorageUnavailable, detail): http.StatusServiceUnavailable,
		errdefs.New(errdefs.StorageFull, detail):        http.StatusServiceUnavailable,
		errdefs.New(errdefs.SnapshotDamaged, detail):    http.StatusServiceUnavailable,
		errdefs.New(errdefs.KeyUnavailable, detail):     http.StatusServiceUnavailable,
	} {
		reply := httptest.NewRecorder()
		WriteError(reply, redactError(err))
		require.Equal(t, status, reply.Code)
		require.NotContains(t, reply.Body.String(), detail)
	}
}
