package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// forkLabel has the ID of the sandbox whose model made a fork. Descent alone would not do:
	// a sandbox that a person starts from a snapshot is a descendant too, with rules and secrets of its own.
	forkLabel = "paddock.fork-of"
	maxForks  = 8
)

// forksOf selects a model's forks.
func forksOf(root string) database.SandboxFilter {
	return database.SandboxFilter{Labels: map[string]string{forkLabel: root}}
}

// forks leaves out any that a person has taken over by naming it.
func (c *call) forks(ctx context.Context) ([]*sandbox.Sandbox, error) {
	all, err := c.Sandboxes.List(ctx, c.caller, forksOf(c.root.ID), database.Page{Limit: pageSize})
	return slices.DeleteFunc(all, func(box *sandbox.Sandbox) bool { return box.Name != "" || box.Lineage != c.root.Lineage }), err
}

func idsOf(boxes []*sandbox.Sandbox) (ids []string) {
	for _, box := range boxes {
		ids = append(ids, box.ID)
	}
	return ids
}

// member finds the sandbox that a model names. It says the same of any other, whether or not that exists.
func (c *call) member(ctx context.Context, ref string) (*sandbox.Sandbox, error) {
	if ref == "" || ref == "main" || ref == c.root.ID || ref == c.root.Name {
		return c.root, nil
	}
	forks, err := c.forks(ctx)
	if i := slices.Index(idsOf(forks), ref); i >= 0 {
		return forks[i], nil
	} else if err != nil {
		return nil, err
	} else if len(forks) == 0 {
		return nil, mistakef("%.80q is not a fork of this sandbox, which has none. Leave out the argument sandbox.", ref)
	}
	return nil, mistakef("%.80q is not a fork of this sandbox. Its forks are: %s.", ref, strings.Join(idsOf(forks), ", "))
}

type forkArgs struct {
	Count   int64    `json:"count,omitempty" max:"8" doc:"How many copies to make. The default is 1, or none with discard. There can be 8 at a time."`
	Discard []string `json:"discard,omitempty" doc:"The IDs of forks to delete first, with their snapshots."`
	where
}

func (c *call) fork(ctx context.Context, args forkArgs) error {
	if len(args.Discard) == 0 {
		args.Count = max(args.Count, 1)
	}
	return c.inTurn(ctx, "forks of "+c.root.ID, func() error {
		if !idempotency.AlreadyDone(ctx) {
			if err := c.makeRoom(ctx, args); err != nil {
				return err
			}
		}
		if len(args.Discard) > 0 {
			c.say("Deleted %.200s.", strings.Join(args.Discard, ", "))
		}
		if args.Count == 0 {
			return nil
		}
		req := lifecycle.ForkRequest{Count: int(args.Count), Labels: forksOf(c.root.ID).Labels}
		if c.root.OnExpire == sandbox.ExpireDelete {
			req.TTL = new(time.Duration) // they go when it does, however often its lifetime is extended
		}
		made, err := c.Lifecycle.Fork(ctx, c.target(), req)
		if err == nil {
			c.result.Forks = idsOf(made)
			c.say("Made %s: %s. To act in one, pass its ID as `sandbox`.", count(len(made), "fork"), strings.Join(c.result.Forks, ", "))
		}
		return err
	})
}

// makeRoom deletes nothing unless all of the request can be met.
func (c *call) makeRoom(ctx context.Context, args forkArgs) error {
	forks, err := c.forks(ctx)
	if err != nil {
		return err
	}
	ids := idsOf(forks)
	discard := slices.Compact(slices.Sorted(slices.Values(args.Discard)))
	for _, id := range discard {
		if !slices.Contains(ids, id) {
			return mistakef("%.80q cannot be discarded, since it is not a fork of this sandbox. Its forks are: %s.", id, cmp.Or(strings.Join(ids, ", "), "none"))
		} else if id == c.box.ID && args.Count > 0 {
			return mistakef("%s cannot be both copied and discarded. Discard it in a later call.", id)
		}
	}
	if args.Count > 0 && len(ids)-len(discard)+int(args.Count) > maxForks {
		return mistakef("There can be %d forks at a time, and there are %d: %s. Pass those that you have finished with as discard.", maxForks, len(ids), strings.Join(ids, ", "))
	}
	for _, id := range discard {
		err = errors.Join(err, c.Lifecycle.Delete(idempotency.WithSeed(ctx, id), c.caller, id))
	}
	return err
}
