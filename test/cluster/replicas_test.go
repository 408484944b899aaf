//go:build slow

package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/model"
)

func testKilledReplica(t *testing.T, s *site) {
	agent := paddock.AgentSettings{Harness: "acp:python3 /home/user/agent.py"}
	b := s.create(t, paddock.CreateRequest{AgentSettings: agent})
	require.NoError(t, errOf(b.Files.Write(t.Context(), "/home/user/agent.py", []byte(model.Agent))))
	prompt := paddock.PromptRequest{Prompt: "run echo once >>runs\nedit f x\nsay begun\nwait go\nsay done"}
	turn, err := b.Prompt(t.Context(), prompt)
	require.NoError(t, err)

	var numbers []int64
	var said string
	killed := false
	turn, err = s.client.FollowTurn(t.Context(), turn.ID, 0, func(e paddock.TurnEvent) error {
		numbers = append(numbers, e.Number)
		if e.Type != "prompt" {
			said += e.Text
		}
		if !killed && strings.Contains(said, "begun") {
			owner := b.ownerReplica()
			s.Node(t, owner.Spec.NodeName).Crash(t, owner.Status.ContainerStatuses[0].ContainerID)
			killed = true
			b.sh("touch go")
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, []any{true, "completed", "begun\ndone\n"}, []any{killed, turn.State, turn.Reply}, turn.Error)
	require.Len(t, numbers, int(turn.Events))
	for i, number := range numbers {
		require.EqualValues(t, i+1, number, "no event is missed or repeated")
	}
	require.Equal(t, "once\nx", b.sh("cat runs f"))
	require.Len(t, b.events("turn.end"), 1)
	b.requireUndisturbed()
}

// load repeats calls in the background until it is stopped. Any error that outlasts the SDK's retries fails the test.
type load struct {
	t       *testing.T
	group   errgroup.Group
	stopped atomic.Bool
	failed  atomic.Bool
	rounds  []*atomic.Int64
}

// repeat calls round in a loop, with n counting from 1. It returns the number of finished rounds.
func (l *load) repeat(round func(ctx context.Context, n int) error) *atomic.Int64 {
	done := new(atomic.Int64)
	l.rounds = append(l.rounds, done)
	l.group.Go(func() error {
		for ; !l.stopped.Load(); time.Sleep(100 * time.Millisecond) {
			if err := round(l.t.Context(), int(done.Load())+1); err != nil {
				l.failed.Store(true)
				return err
			}
			done.Add(1)
		}
		return nil
	})
	return done
}

// awaitRound waits until every loop has finished another round, or any loop has failed.
func (l *load) awaitRound(s *site) {
	for _, done := range l.rounds {
		before := done.Load()
		s.Await(l.t, "a round of the load", func() bool { return done.Load() > before || l.failed.Load() })
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	require.NoError(l.t, l.group.Wait())
}

func expectOutput(ctx context.Context, b *paddock.Sandbox, script, want string) error {
	result, err := b.Run(ctx, paddock.CommandRequest{Script: script})
	if err == nil && strings.TrimSpace(result.Stdout) != want {
		err = fmt.Errorf("%s printed %q and %q, and not %q", script, result.Stdout, result.Stderr, want)
	}
	return err
}

func testUpgrade(t *testing.T, s *site) {
	busy := s.create(t, paddock.CreateRequest{}).startCounter()
	sleepy := s.create(t, paddock.CreateRequest{}).startCounter()
	old := names(append(s.replicas(t), s.pods(t, "node")...))
	l := &load{t: t}
	stop := undoOnce(t, l.stop)

	var streamed strings.Builder
	printer := busy.background("bash", "-c", "until [ -e /tmp/stop ]; do echo $((++n)) | tee -a printed; sleep 0.2; done")
	var streaming errgroup.Group
	streaming.Go(func() error { return errOf(printer.Stream(t.Context(), paddock.StreamOptions{Stdout: &streamed})) })
	additions := l.repeat(func(ctx context.Context, n int) error {
		return expectOutput(ctx, busy.Sandbox, addition(1), fmt.Sprint(n+1, busy.fingerprint))
	})
	pauses := l.repeat(func(ctx context.Context, n int) error {
		if _, err := sleepy.Pause(ctx); err != nil {
			return err
		}
		return expectOutput(ctx, sleepy.Sandbox, addition(1), fmt.Sprint(n+1, sleepy.fingerprint))
	})
	var snapshots []string
	l.repeat(func(ctx context.Context, n int) error {
		b, err := s.client.Create(ctx, paddock.CreateRequest{})
		if err != nil {
			return err
		}
		if _, err := b.Files.Write(ctx, "f", fmt.Append(nil, n)); err != nil {
			return err
		}
		snap, err := b.Snapshot(ctx, paddock.SnapshotRequest{FilesOnly: true})
		if err != nil {
			return err
		}
		snapshots = append(snapshots, snap.ID)
		return b.Delete(ctx)
	})

	l.awaitRound(s)
	s.Tag(t, rig.Image, strings.Replace(rig.Image, ":dev", ":next", 1))
	s.Upgrade(t, "{image: {tag: next}, sandboxes: {lease: 15s}}")
	s.AwaitReady(t)
	s.Await(t, "the old pods to end", func() bool {
		current := names(append(s.replicas(t), s.pods(t, "node")...))
		return !slices.ContainsFunc(current, func(name string) bool { return slices.Contains(old, name) })
	})
	l.awaitRound(s)
	stop()

	busy.add(0, 1+int(additions.Load()))
	sleepy.add(0, 1+int(pauses.Load()))
	busy.sh("touch /tmp/stop")
	require.NoError(t, streaming.Wait())
	require.Equal(t, busy.sh("cat printed")+"\n", streamed.String())
	busy.requireUndisturbed()
	require.Nil(t, sleepy.info().Recovery)
	for i, id := range snapshots {
		content, err := s.client.SnapshotFiles(id).Read(t.Context(), "f")
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(i+1), string(content))
	}
	left, err := s.client.List(t.Context(), paddock.ListFilter{})
	require.NoError(t, err)
	require.Len(t, left, 2, "no retry made a sandbox twice")
	t.Logf("%d commands, %d pauses and %d sandboxes went through the upgrade", additions.Load(), pauses.Load(),
		len(snapshots))
}
