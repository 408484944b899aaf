//go:build slow

package cluster

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// testTemplates builds a template through one replica, creates a sandbox from it through the other, and runs the
// sandbox on each node.
func testTemplates(t *testing.T, s *site) {
	replicas := s.replicas(t)
	build := paddock.BuildRequest{Name: "built", Dockerfile: "FROM base\nUSER root\nRUN echo made >/made"}
	_, err := s.direct(t, replicas[0], -1).BuildTemplate(t.Context(), build, io.Discard)
	require.NoError(t, err)

	b := s.createOn(t, s.direct(t, replicas[1], -1), paddock.CreateRequest{Template: "built"})
	require.Equal(t, "made", b.sh("cat /made"))
	b.move()
	require.Equal(t, "made", b.sh("cat /made"))
	require.NoError(t, b.Delete(t.Context()))
	require.NoError(t, s.client.DeleteTemplate(t.Context(), "built"))
}
