package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Change describes an edit. Nil fields are left alone.
type Change struct {
	// Name is removed if empty.
	Name *string
	// Labels are merged in, and a nil value removes its label.
	Labels map[string]*string
	// TTL sets the lifetime, counted from now. Zero removes it.
	TTL *time.Duration
	// Idle sets how long it may be idle. Zero is for ever.
	Idle *time.Duration
	// Extend adds to the lifetime, if there is one.
	Extend time.Duration
	// Retention is that of its lease. For one that is paused, it counts from now.
	Retention *time.Duration
}

// Edit changes a sandbox's name, labels, lifetime or idle time.
func (s *Service) Edit(ctx context.Context, caller *apikey.Key, ref string, c Change) (*sandbox.Sandbox, error) {
	box, err := s.Update(ctx, Target{Caller: caller, Ref: ref}, apikey.Manage, func(box *sandbox.Sandbox) (*audit.Event, error) {
		err := c.apply(box)
		return event(ctx, box, audit.SandboxUpdate, audit.Details{"labels": box.Labels, "expires_at": optional(box.ExpiresAt), "idle": audit.Seconds(box.Idle)}), err
	})
	if errors.Is(err, database.ErrExists) {
		return nil, errdefs.New(errdefs.Conflict, "another sandbox is named %q", box.Name).WithHint("choose another name")
	}
	s.deadlineChanged()
	if err == nil {
		s.peers.edited(box.ID)
	}
	return box, err
}

func optional(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t
}

func (c Change) apply(box *sandbox.Sandbox) error {
	if c.Name != nil {
		box.Name = *c.Name
	}
	labels := map[string]string{}
	maps.Copy(labels, box.Labels)
	for key, value := range c.Labels {
		delete(labels, key)
		if value != nil {
			labels[key] = *value
		}
	}
	box.Labels = labels
	box.Idle = *cmp.Or(c.Idle, &box.Idle)
	if c.Retention != nil {
		if box.Renewal == nil {
			return errdefs.New(errdefs.Conflict, "the sandbox's lifetime runs on while it is paused").WithHint("set that instead")
		}
		box.Renewal.Retention = *c.Retention
		if box.BetweenTerms() {
			box.SetLifetime(database.Now(), *c.Retention)
		}
	}
	if c.TTL != nil {
		box.SetLifetime(database.Now(), *c.TTL)
	}
	if !box.ExpiresAt.IsZero() {
		box.ExpiresAt = box.ExpiresAt.Add(c.Extend)
	}
	return box.Check()
}
