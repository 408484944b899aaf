package webhooks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheRetryDelayDoublesUpToTenMinutes(t *testing.T) {
	t.Parallel()
	for failures, want := range map[int]time.Duration{
		1:         time.Second,
		2:         2 * time.Second,
		3:         4 * time.Second,
		10:        512 * time.Second,
		11:        10 * time.Minute,
		1_000_000: 10 * time.Minute,
	} {
		require.Equal(t, want, retryDelay(failures), "after %d failures", failures)
	}
}
