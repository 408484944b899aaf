package warmpool_test

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// fakeCluster has room for four runners. A fifth waits, as a pod does.
type fakeCluster struct {
	mu      sync.Mutex
	images  map[string]string
	waiting int
}

func (*fakeCluster) Admit(context.Context, sandbox.Resources) error { return nil }
func (*fakeCluster) Disown(string)                                  {}
func (*fakeCluster) Own(string)                                     {}

func (c *fakeCluster) Start(ctx context.Context, spec launcher.Spec, _ *runnerpb.StartRequest) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.images) < 4 {
		c.images[spec.ID] = spec.Image
		return nil
	}
	c.waiting++
	c.mu.Unlock()
	<-ctx.Done()
	c.mu.Lock()
	c.waiting--
	return ctx.Err()
}

func (c *fakeCluster) LaunchForRestore(ctx context.Context, spec launcher.Spec) error {
	return c.Start(ctx, spec, nil)
}

func (c *fakeCluster) Discard(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.images, id)
}

func TestWarmRunnersGiveWayToASandboxThatLacksRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &fakeCluster{images: map[string]string{}}
		p := warmpool.New(c, nil, &cluster.Group{}, 2, 16)
		go p.Run(t.Context())
		after := func(d time.Duration, waiting int, want ...string) {
			t.Helper()
			time.Sleep(d)
			c.mu.Lock()
			defer c.mu.Unlock()
			require.Equal(t, want, slices.Sorted(maps.Values(c.images)))
			require.Equal(t, waiting, c.waiting)
		}
		for _, digest := range []string{"a", "b", "c"} {
			p.Want(t.Context(), &image.Manifest{Image: digest}, warmpool.Kind{})
			time.Sleep(time.Second)
		}
		after(0, 1, "a", "a", "b", "b")
		p.Yield()
		after(time.Second, 0, "a", "b", "b")
		p.Yield()
		p.Yield()
		after(20*time.Second, 0, "b")
		after(time.Minute, 1, "b", "b", "c", "c")
	})
}

func TestARunnerIsTakenOnceAndAnUnusedPoolEmpties(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		pools := warmpool.New(&fakeCluster{images: map[string]string{}}, nil, &cluster.Group{}, 1, 16)
		go pools.Run(ctx)
		template := &image.Manifest{Name: "base", Image: "a"}
		kind := warmpool.Kind{Isolation: sandbox.GVisor}
		pools.Want(ctx, template, kind)
		time.Sleep(time.Second)
		require.Equal(t, []warmpool.Status{{Kind: kind, Template: "base", Ready: 1, Size: 1}}, pools.Status(ctx))

		_, ok := pools.Take(ctx, template, warmpool.Kind{Isolation: sandbox.MicroVM})
		require.False(t, ok, "a runner of another kind")
		id, ok := pools.Take(ctx, template, kind)
		require.True(t, ok)
		_, ok = pools.Take(ctx, template, kind)
		require.False(t, ok)

		pools.Return(ctx, template, kind, id)
		again, _ := pools.Take(ctx, template, kind)
		require.Equal(t, id, again)

		time.Sleep(61 * time.Minute)
		require.Empty(t, pools.Status(ctx))
	})
}

// Replicas of two releases exchange these during an upgrade.
func TestAKindKeepsItsKeysInJSON(t *testing.T) {
	var kind warmpool.Kind
	require.NoError(t, json.Unmarshal([]byte(`{"Isolation": "gvisor", "Shape": {"cpus": 2}}`), &kind))
	require.Equal(t, warmpool.Kind{Isolation: sandbox.GVisor, Resources: sandbox.Resources{CPUs: 2}}, kind)
}

type builtInNames []string

func (names builtInNames) Includes(template *image.Manifest) bool {
	return slices.Contains(names, template.Name)
}

func TestTeamsShareWarmRunnersOnlyOfBuiltInTemplates(t *testing.T) {
	for name, shared := range map[string]bool{"base": true, "own": false} {
		synctest.Test(t, func(t *testing.T) {
			ctx := t.Context()
			pools := warmpool.New(&fakeCluster{images: map[string]string{}}, builtInNames{"base"}, &cluster.Group{}, 1, 16)
			go pools.Run(ctx)
			template := &image.Manifest{Name: name}
			pools.Want(ctx, template, pools.KindOf(template, &sandbox.Sandbox{Team: "first"}))
			time.Sleep(time.Second)

			_, ok := pools.Take(ctx, template, pools.KindOf(template, &sandbox.Sandbox{Team: "second"}))
			require.Equal(t, shared, ok, name)
			time.Sleep(time.Second) // The pool is refilled.
		})
	}
}
