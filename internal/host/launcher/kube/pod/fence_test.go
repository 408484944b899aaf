package pod

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFencedRunnerIsSuspendedUntilItsDeadlineIsExtended(t *testing.T) {
	var signals []syscall.Signal
	f := &fence{signal: func(s syscall.Signal) { signals = append(signals, s) }}
	const longAgo = time.Nanosecond

	f.enforce()
	require.Empty(t, signals)
	require.False(t, f.hasDeadline(), "a warm runner has no deadline")

	f.extend(longAgo)
	require.Equal(t, []syscall.Signal{syscall.SIGSTOP}, signals)
	f.extend(2 * longAgo)
	require.Len(t, signals, 1, "an extension that arrives too late changes nothing")

	f.extend(bootClock() + time.Hour)
	require.Equal(t, []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT}, signals)
	f.extend(2 * longAgo)
	f.enforce()
	require.Len(t, signals, 2, "an extension that a newer extension has overtaken changes nothing")
}
