package guest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

func TestTheGateStopsAnUploadWithoutWaitingForItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate writeGate
		var written atomic.Int64
		handler := gate.guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			n, _ := r.Body.Read(make([]byte, 10))
			written.Add(int64(n))
		}))
		body, client := io.Pipe()
		upload := httptest.NewRequestWithContext(t.Context(), http.MethodPut, guestapi.FilePath, body)
		go handler.ServeHTTP(httptest.NewRecorder(), upload)
		synctest.Wait()

		require.NoError(t, gate.close(t.Context()))
		_, err := client.Write([]byte("late"))
		require.NoError(t, err)
		synctest.Wait()
		require.Zero(t, written.Load())

		gate.open()
		synctest.Wait()
		require.EqualValues(t, 4, written.Load())
	})
}

func TestTheGateWaitsForAWriteAndLetsReadsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate writeGate
		removed := make(chan struct{})
		handler := gate.guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == guestpb.FileServiceRemoveProcedure {
				<-removed
			}
		}))
		call := func(procedure string) {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, procedure, nil)
			handler.ServeHTTP(httptest.NewRecorder(), request)
		}
		go call(guestpb.FileServiceRemoveProcedure)
		synctest.Wait()
		var closed atomic.Bool
		go func() {
			assert.NoError(t, gate.close(t.Context()))
			closed.Store(true)
		}()
		synctest.Wait()
		require.False(t, closed.Load())

		close(removed)
		synctest.Wait()
		require.True(t, closed.Load())
		call(guestpb.FileServiceStatProcedure)
	})
}
