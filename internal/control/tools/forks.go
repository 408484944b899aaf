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
	// forkLabel marks a fork that a model made, and holds the ID of the model's main sandbox. Ancestry alone cannot
	// tell: a sandbox that a person starts from a snapshot is a descendant too, but has its own rules and secrets.
	forkLabel = "paddock.fork-of"
	maxForks  = 8
)

func forkLabels(mainID string) map[string]string { return map[string]string{forkLabel: mainID} }

// listForks returns the model's forks. A fork that a person has named is that person's, and is left out.
func (c *call) listForks(ctx context.Context) ([]*sandbox.Sandbox, error) {
	filter := database.SandboxFilter{Labels: forkLabels(c.main.ID)}
	labelled, err := c.Sandboxes.List(ctx, c.caller, filter, database.Page{Limit: pageSize})
	if err != nil {
		return nil, err
	}
	notTheModels := func(box *sandbox.Sandbox) bool { return box.Name != "" || box.Lineage != c.main.Lineage }
	return slices.DeleteFunc(labelled, notTheModels), nil
}

func sandboxIDs(boxes []*sandbox.Sandbox) []string {
	var list []string
	for _, box := range boxes {
		list = append(list, box.ID)
	}
	return list
}

// findSandbox returns the main sandbox or the fork that a model names. Any other sandbox gets the same error whether or
// not it exists, so that a model cannot probe for the team's sandboxes.
func (c *call) findSandbox(ctx context.Context, ref string) (*sandbox.Sandbox, error) {
	if ref == "" || ref == "main" || ref == c.main.ID || ref == c.main.Name {
		return c.main, nil
	}
	forks, err := c.listForks(ctx)
	if err != nil {
		return nil, err
	}
	if len(forks) == 0 {
		return nil, modelErrorf("%.80q is not a fork of this sandbox, which has none. Omit the argument sandbox.", ref)
	}

	forkIDs := sandboxIDs(forks)
	i := slices.Index(forkIDs, ref)
	if i < 0 {
		return nil, modelErrorf("%.80q is not a fork of this sandbox. Its forks are: %s.", ref, strings.Join(forkIDs, ", "))
	}
	return forks[i], nil
}

type forkArgs struct {
	Count   int64    `json:"count,omitempty" max:"8" doc:"How many forks to make. The default is 1, or 0 if discard is given. At most 8 can exist at a time."`
	Discard []string `json:"discard,omitempty" doc:"The IDs of forks to delete first, along with their snapshots."`
	sandboxArg
}

func (c *call) fork(ctx context.Context, args forkArgs) error {
	if len(args.Discard) == 0 {
		args.Count = max(args.Count, 1)
	}
	// A model may make several calls at once, and together they must stay within the limit.
	unlock, err := c.Replicas.Lock(ctx, "forks of "+c.main.ID)
	if err != nil {
		return err
	}
	defer unlock()

	if !idempotency.AlreadyDone(ctx) {
		if err := c.discardForks(ctx, args); err != nil {
			return err
		}
	}
	if len(args.Discard) > 0 {
		c.printf("Deleted %.200s.", strings.Join(args.Discard, ", "))
	}
	if args.Count == 0 {
		return nil
	}

	req := lifecycle.ForkRequest{Count: int(args.Count), Labels: forkLabels(c.main.ID)}
	if c.main.OnExpire == sandbox.ExpireDelete {
		// The forks get no lifetime of their own. They are deleted with the main sandbox, whose lifetime may be extended.
		req.TTL = new(time.Duration)
	}
	forks, err := c.Lifecycle.Fork(ctx, c.target(), req)
	if err != nil {
		return err
	}
	c.result.Forks = sandboxIDs(forks)
	c.printf("Made %s: %s. To work in a fork, pass its ID as `sandbox`.",
		plural(len(forks), "fork"), strings.Join(c.result.Forks, ", "))
	return nil
}

// discardForks deletes the forks that the arguments name. It deletes nothing unless the whole request can be met.
func (c *call) discardForks(ctx context.Context, args forkArgs) error {
	forks, err := c.listForks(ctx)
	if err != nil {
		return err
	}
	existing := sandboxIDs(forks)
	listed := cmp.Or(strings.Join(existing, ", "), "none")

	discard := slices.Compact(slices.Sorted(slices.Values(args.Discard)))
	for _, id := range discard {
		if !slices.Contains(existing, id) {
			return modelErrorf("%.80q cannot be discarded, because it is not a fork of this sandbox. Its forks are: %s.",
				id, listed)
		}
		if id == c.box.ID && args.Count > 0 {
			return modelErrorf("%s cannot be both forked and discarded. Discard it in a later call.", id)
		}
	}
	if args.Count > 0 && len(existing)-len(discard)+int(args.Count) > maxForks {
		return modelErrorf("There can be %d forks at a time, and there are %d: %s. "+
			"List the forks that you no longer need in discard.", maxForks, len(existing), listed)
	}

	var failures []error
	for _, id := range discard {
		failures = append(failures, c.Lifecycle.Delete(idempotency.WithSeed(ctx, id), c.caller, id))
	}
	return errors.Join(failures...)
}
