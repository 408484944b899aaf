package warmpool_test

import (
	"context"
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

// cluster has room for four runners. Another waits, as a pod does.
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

func (c *fakeCluster) Discard(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.images, id)
}

func TestSparesGiveWayToASandboxThatLacksRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &fakeCluster{images: map[string]string{}}
		p := warmpool.New(c, &cluster.Group{}, 2, 16)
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
