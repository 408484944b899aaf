package pools_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/pools"
	"github.com/paddock-run/paddock/internal/control/replicas"
	"github.com/paddock-run/paddock/internal/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/launch"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/template"
)

// cluster has room for four runners. Another waits, as a pod does.
type cluster struct {
	mu      sync.Mutex
	images  map[string]string
	waiting int
}

func (*cluster) Admit(context.Context, sandbox.Shape) error { return nil }
func (*cluster) Disown(string)                              {}
func (*cluster) Own(string)                                 {}

func (c *cluster) Start(ctx context.Context, spec launch.Spec, _ *runnerpb.StartRequest) error {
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

func (c *cluster) Discard(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.images, id)
}

func TestSparesGiveWayToASandboxThatLacksRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{images: map[string]string{}}
		p := pools.New(c, &replicas.Group{}, 2, 16)
		go p.Run(t.Context())
		after := func(d time.Duration, waiting int, want ...string) {
			t.Helper()
			time.Sleep(d)
			c.mu.Lock()
			defer c.mu.Unlock()
			require.Equal(t, want, slices.Sorted(maps.Values(c.images)))
			require.Equal(t, waiting, c.waiting)
		}
		for _, image := range []string{"a", "b", "c"} {
			p.Want(t.Context(), &template.Manifest{Image: image}, pools.Kind{})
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
