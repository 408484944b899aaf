package harness

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Home calls New for a test, and removes the home when the test finishes. If the test fails, it prints the server's
// log.
func Home(t *testing.T, env ...string) *Server {
	t.Helper()
	s, err := New(env...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.Log())
		}
		require.NoError(t, s.Close())
	})
	return s
}
