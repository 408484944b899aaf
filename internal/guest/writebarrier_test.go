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

func TestBarrierSuspendsAnUploadWithoutWaitingForItToFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var barrier writeBarrier
		var written atomic.Int64
		handler := barrier.wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			n, _ := r.Body.Read(make([]byte, 10))
			written.Add(int64(n))
		}))
		body, client := io.Pipe()
		upload := httptest.NewRequestWithContext(t.Context(), http.MethodPut, guestapi.FilePath, body)
		go handler.ServeHTTP(httptest.NewRecorder(), upload)
		synctest.Wait()

		require.NoError(t, barrier.block(t.Context()))
		_, err := client.Write([]byte("late"))
		require.NoError(t, err)
		synctest.Wait()
		require.Zero(t, written.Load())

		barrier.unblock()
		synctest.Wait()
		require.EqualValues(t, 4, written.Load())
	})
}

func TestBarrierWaitsForAWriteAndLetsReadsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var barrier writeBarrier
		finishRemove := make(chan struct{})
		handler := barrier.wrap(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == guestpb.FileServiceRemoveProcedure {
				<-finishRemove
			}
		}))
		call := func(procedure string) {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, procedure, nil)
			handler.ServeHTTP(httptest.NewRecorder(), request)
		}
		go call(guestpb.FileServiceRemoveProcedure)
		synctest.Wait()
		var blocked atomic.Bool
		go func() {
			assert.NoError(t, barrier.block(t.Context()))
			blocked.Store(true)
		}()
		synctest.Wait()
		require.False(t, blocked.Load())

		close(finishRemove)
		synctest.Wait()
		require.True(t, blocked.Load())
		call(guestpb.FileServiceStatProcedure)
	})
}
