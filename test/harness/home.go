package harness

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Home is New for a test, whose end removes it. A test that fails shows the server's log.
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
