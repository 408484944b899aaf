package auth

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/kms"
)

// TeamChange describes an edit. Nil fields are left alone.
type TeamChange struct {
	// Ceiling is all that the team's sandboxes may reach, and NoCeiling lifts it. Both take an operator.
	Ceiling      []string
	NoCeiling    bool
	AuditContent *bool
	Retention    *time.Duration
	// LegalHold takes an operator to lift.
	LegalHold *bool
	// Key is where the team's own key is, or empty for none. It takes an operator, since the server goes there with its own rights.
	Key       *string
	RotateKey bool
	// Isolation is the kind of wall to require. Empty lifts that, which takes an operator.
	Isolation *sandbox.Isolation
}

// UpdateTeam changes a team's settings. When it returns, they bind its running sandboxes.
func (s *Service) UpdateTeam(ctx context.Context, caller *apikey.Key, ref string, c TeamChange) (*apikey.Team, error) {
	id, err := s.administered(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	apply, details, err := c.check(caller)
	if err == nil && !idempotency.AlreadyDone(ctx) && (c.Key != nil || c.RotateKey) {
		err = s.rotate(ctx, id, c.Key)
	}
	if err == nil && !idempotency.AlreadyDone(ctx) && len(details) > 0 {
		err = s.DB.UpdateTeam(ctx, id, apply, idempotency.CommitWith(ctx, audit.New(ctx, id, audit.TeamUpdate, "", details)))
	}
	if err != nil {
		return nil, err
	}
	idempotency.Commit(ctx)
	if err := s.Sandboxes.Reconfigure(ctx, id, func(*sandbox.Sandbox) bool { return c.Ceiling != nil || c.NoCeiling || c.AuditContent != nil }); err != nil {
		return nil, err
	}
	return s.team(ctx, id)
}

// check returns what the change does to the settings, and how the audit log puts that.
func (c TeamChange) check(caller *apikey.Key) (func(*apikey.Settings), audit.Details, error) {
	ceiling, err := netpolicy.ParseAll("ceiling", c.Ceiling)
	if c.Ceiling != nil && c.NoCeiling {
		return nil, nil, errdefs.New(errdefs.Invalid, "the ceiling is both set and lifted").WithHint("give one of the two")
	} else if c.NoCeiling {
		ceiling = nil
	}
	details := audit.Details{}
	movesCeiling := c.Ceiling != nil || c.NoCeiling
	if c.Isolation != nil {
		details["require_isolation"] = *c.Isolation
		err = cmp.Or(err, c.Isolation.ValidateRequirement())
	}
	if movesCeiling || c.Key != nil || c.LegalHold != nil && !*c.LegalHold || c.Isolation != nil && *c.Isolation == "" {
		err = cmp.Or(caller.Require(apikey.Operator), err)
	}
	if movesCeiling {
		details["ceiling"] = ceiling
	}
	if c.AuditContent != nil {
		details["audit_content"] = *c.AuditContent
	}
	if c.Retention != nil {
		details["retention"] = audit.Seconds(*c.Retention)
	}
	if c.LegalHold != nil {
		details["legal_hold"] = *c.LegalHold
	}
	return func(settings *apikey.Settings) {
		if movesCeiling {
			settings.Ceiling = ceiling
		}
		settings.AuditContent = *cmp.Or(c.AuditContent, &settings.AuditContent)
		settings.Retention = *cmp.Or(c.Retention, &settings.Retention)
		settings.LegalHold = *cmp.Or(c.LegalHold, &settings.LegalHold)
		settings.Isolation = *cmp.Or(c.Isolation, &settings.Isolation)
	}, details, err
}

// rotate keeps to the outside key that the team has, unless location names another.
func (s *Service) rotate(ctx context.Context, id string, location *string) error {
	team, err := s.team(ctx, id)
	if err != nil {
		return err
	}
	var above kms.Key
	location = cmp.Or(location, &team.Key)
	if *location != "" {
		if above, err = kms.Parse(*location); err != nil {
			return errdefs.New(errdefs.Invalid, "the key cannot be used: %v", err).WithHint("`paddock team keygen` prints the content of a key file")
		}
	}
	if err := s.Keyring.CheckKey(id); err != nil {
		return err
	}
	return s.Keyring.Rotate(ctx, id, above, audit.New(ctx, id, audit.TeamUpdate, "", audit.Details{"key": audit.Truncate(string(above)), "rotated": true}))
}
