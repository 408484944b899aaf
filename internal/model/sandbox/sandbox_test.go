package sandbox_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

func TestOnlyTheListedTransitionsAreMade(t *testing.T) {
	all := []sandbox.State{sandbox.Starting, sandbox.Running, sandbox.Pausing, sandbox.Paused, sandbox.Failed}
	outcomes := func(transition sandbox.Transition) string {
		var after []string
		for _, state := range all {
			box := &sandbox.Sandbox{State: state}
			if err := box.Apply(transition); err != nil {
				require.True(t, errdefs.Is(err, errdefs.Conflict))
				require.Equal(t, state, box.State, "a refused transition changes nothing")
				box.State = "-"
			}
			after = append(after, string(box.State))
		}
		return strings.Join(after, " ")
	}
	require.Equal(t, "- - starting starting starting", outcomes(sandbox.Wake))
	require.Equal(t, "running - - - -", outcomes(sandbox.FinishStart))
	require.Equal(t, "- pausing - - -", outcomes(sandbox.BeginPause))
	require.Equal(t, "- - running - -", outcomes(sandbox.CancelPause))
	require.Equal(t, "- - paused paused paused", outcomes(sandbox.FinishPause))
	require.Equal(t, "paused paused paused - -", outcomes(sandbox.StopUnsaved))
	require.Equal(t, "failed failed failed - -", outcomes(sandbox.Fail))
}

func TestARenewableLifetimeCountsOnlyWhileTheSandboxRuns(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	box := &sandbox.Sandbox{
		OnExpire: sandbox.ExpirePause,
		Renewal:  &sandbox.Renewal{Term: time.Minute, Retention: time.Hour},
	}
	box.EndTerm(now)
	require.Equal(t, now.Add(time.Hour), box.ExpiresAt)
	require.Equal(t, sandbox.ExpireDelete, box.ExpiryAction())

	now = now.Add(30 * time.Minute)
	box.BeginTerm(now)
	require.Equal(t, now.Add(time.Minute), box.ExpiresAt)
	require.Equal(t, sandbox.ExpirePause, box.ExpiryAction())
}

func TestARepositoryAllowsOnlyItsOwnClone(t *testing.T) {
	repository, rules, err := sandbox.ParseRepository(" git.example/a*/b/ ", "main")
	require.NoError(t, err)
	require.Equal(t, sandbox.Repository{URL: "https://git.example/a%2A/b", Ref: "main"}, repository)
	require.Equal(t, "b", repository.Dir())
	require.Len(t, rules, 4)

	for address, ref := range map[string]string{
		"git@git.example:a/b":           "",
		"https://token@git.example/a/b": "",
		"git.example":                   "",
		"git.example/a":                 "--upload-pack=x",
	} {
		_, _, err := sandbox.ParseRepository(address, ref)
		require.True(t, errdefs.Is(err, errdefs.Invalid), address)
	}
}

func TestMountsAreCleanedAndMayNotOverlap(t *testing.T) {
	mounts := []sandbox.Mount{{Volume: "b", Path: "/data2/", ReadOnly: true}, {Volume: "a", Path: "/x/../data"}}
	require.NoError(t, sandbox.NormalizeMounts(mounts))
	require.Equal(t, []string{"/data", "/data2:ro"}, sandbox.Layout(mounts))

	for _, path := range []string{"relative", "/", "/etc", "/proc/1", "/data/inner"} {
		err := sandbox.NormalizeMounts([]sandbox.Mount{{Volume: "a", Path: "/data"}, {Volume: "b", Path: path}})
		require.True(t, errdefs.Is(err, errdefs.Invalid), path)
	}
}
