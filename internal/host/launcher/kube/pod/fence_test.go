package pod

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALeaseStopsTheRunnerUntilItIsRenewed(t *testing.T) {
	var signals []syscall.Signal
	l := &lease{signal: func(s syscall.Signal) { signals = append(signals, s) }}
	extend := func(until time.Duration, want ...syscall.Signal) {
		t.Helper()
		signals = nil
		_, _ = l.extend(t.Context(), until)
		require.Equal(t, want, signals)
	}
	extend(0)
	require.False(t, l.granted(), "a spare has none to lose")
	extend(1, syscall.SIGSTOP)
	extend(2) // a renewal that has come too late
	extend(clock()+time.Hour, syscall.SIGCONT)
	extend(2) // an older one that has been overtaken
	extend(0)
}
