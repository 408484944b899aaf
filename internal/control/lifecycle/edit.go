package lifecycle

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Change describes an edit of a sandbox. A nil field leaves its setting alone.
type Change struct {
	// Name is removed if it is empty.
	Name *string
	// Labels are merged in. A nil value removes its label.
	Labels map[string]*string
	// TTL sets the lifetime, counted from now. Zero removes the lifetime.
	TTL *time.Duration
	// Idle sets how long the sandbox may be idle. Zero means for ever.
	Idle *time.Duration
	// Extend is added to the lifetime, if there is one.
	Extend time.Duration
	// Retention sets how long a sandbox with a renewable lifetime may stay paused. If it is paused, that counts from now.
	Retention *time.Duration
}

// Edit changes a sandbox's name, labels, lifetime or idle time.
func (s *Service) Edit(ctx context.Context, caller *apikey.Key, ref string, change Change) (*sandbox.Sandbox, error) {
	target := sandboxes.Target{Caller: caller, Ref: ref}
	box, err := s.Sandboxes.Update(ctx, target, apikey.Manage, func(box *sandbox.Sandbox) (*audit.Event, error) {
		if err := change.apply(box); err != nil {
			return nil, err
		}
		return sandboxes.Event(ctx, box, audit.SandboxUpdate, audit.Details{
			"labels":     box.Labels,
			"expires_at": timeOrNil(box.ExpiresAt),
			"idle":       audit.Seconds(box.Idle),
		}), nil
	})
	if errors.Is(err, database.ErrExists) {
		return nil, errdefs.New(errdefs.Conflict, "another sandbox is named %q", box.Name).
			WithHint("choose another name")
	}
	s.expirer.deadlineChanged() // even after an error, since the write may have been made
	if err != nil {
		return nil, err
	}
	s.supervisors.Activity.Edited(box.ID)
	return box, nil
}

// apply changes a record and validates it. The record gets a map of labels of its own.
func (c Change) apply(box *sandbox.Sandbox) error {
	if c.Name != nil {
		box.Name = *c.Name
	}
	labels := map[string]string{}
	maps.Copy(labels, box.Labels)
	for key, value := range c.Labels {
		if value == nil {
			delete(labels, key)
		} else {
			labels[key] = *value
		}
	}
	box.Labels = labels
	if c.Idle != nil {
		box.Idle = *c.Idle
	}

	if c.Retention != nil {
		if box.Renewal == nil {
			return errdefs.New(errdefs.Conflict, "the sandbox's lifetime runs on while it is paused").
				WithHint("set its lifetime instead of a retention")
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
	return box.Validate()
}
