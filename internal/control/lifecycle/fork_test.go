package lifecycle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

func TestForksGetTheNamesThatAreAskedFor(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	parent := plane.Target(plane.Create(lifecycle.Request{Name: "parent"}).ID)
	fork := func(req lifecycle.ForkRequest) (names []string, err error) {
		children, err := plane.Lifecycle.Fork(t.Context(), parent, req)
		for _, child := range children {
			names = append(names, child.Name)
		}
		return names, err
	}
	for want, req := range map[string]lifecycle.ForkRequest{
		"":            {},
		"only":        {Name: "only"},
		"one-1":       {Name: "one", Numbered: true},
		"try-1 try-2": {Name: "try", Count: 2},
	} {
		names, err := fork(req)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(names, " "))
	}

	plane.Faults.FailAlways(controltest.Capture) // a refusal must come before the parent is frozen
	_, err := fork(lifecycle.ForkRequest{Name: "try", Count: 3})
	require.True(t, errdefs.Is(err, errdefs.Conflict), err)
	require.ErrorContains(t, err, `"try-1"`)
	_, err = fork(lifecycle.ForkRequest{Name: strings.Repeat("a", 61), Count: 10})
	require.True(t, errdefs.Is(err, errdefs.Invalid), "the last name is too long: %v", err)
}
