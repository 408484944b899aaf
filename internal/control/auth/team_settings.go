package auth

import (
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

// TeamChange is an edit to a team's settings. A nil field leaves its setting as it is.
type TeamChange struct {
	// Ceiling sets the most that the team's sandboxes may reach, and NoCeiling removes that limit. Only an operator may
	// do either.
	Ceiling   []string
	NoCeiling bool

	AuditContent *bool
	Retention    *time.Duration
	// LegalHold places or lifts a legal hold. Only an operator may lift it.
	LegalHold *bool

	// Key is the URL of the team's key in an external KMS, or "" to stop using such a key. Only an operator may set it,
	// because the server opens that URL with its own credentials.
	Key *string
	// RotateKey replaces the team's data key. Setting Key does so too.
	RotateKey bool

	// Isolation is the isolation that the team's sandboxes must have. Only an operator may remove that requirement, by
	// setting it to "".
	Isolation *sandbox.Isolation
}

// UpdateTeam changes a team's settings. By the time that it returns, they apply to the team's running sandboxes.
func (s *Service) UpdateTeam(
	ctx context.Context, caller *apikey.Key, ref string, change TeamChange,
) (*apikey.Team, error) {
	id, err := s.administeredTeam(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	edit, err := change.validate(caller)
	if err != nil {
		return nil, err
	}

	if !idempotency.AlreadyDone(ctx) {
		if err := s.saveSettings(ctx, id, edit); err != nil {
			return nil, err
		}
	}
	idempotency.Commit(ctx)

	// A retry repeats this step, since the first attempt may have stopped before it reached every gateway.
	affectsGateways := change.changesCeiling() || change.AuditContent != nil
	if err := s.Sandboxes.Reconfigure(ctx, id, func(*sandbox.Sandbox) bool { return affectsGateways }); err != nil {
		return nil, err
	}
	return s.findTeam(ctx, id)
}

func (c TeamChange) changesCeiling() bool { return c.Ceiling != nil || c.NoCeiling }

func (c TeamChange) needsOperator() bool {
	liftsLegalHold := c.LegalHold != nil && !*c.LegalHold
	liftsIsolation := c.Isolation != nil && *c.Isolation == ""
	return c.changesCeiling() || c.Key != nil || liftsLegalHold || liftsIsolation
}

// teamEdit is a TeamChange that has been authorized and validated.
type teamEdit struct {
	TeamChange

	// ceilingRules is the parsed Ceiling. It is nil for NoCeiling.
	ceilingRules []netpolicy.Rule
}

func (c TeamChange) validate(caller *apikey.Key) (*teamEdit, error) {
	if c.Ceiling != nil && c.NoCeiling {
		return nil, errdefs.New(errdefs.Invalid, "the request both sets the ceiling and removes it").
			WithHint("choose one of the two")
	}
	if c.needsOperator() {
		if err := caller.Require(apikey.Operator); err != nil {
			return nil, err
		}
	}

	edit := &teamEdit{TeamChange: c}
	if c.Ceiling != nil {
		rules, err := netpolicy.ParseAll("ceiling", c.Ceiling)
		if err != nil {
			return nil, err
		}
		edit.ceilingRules = rules
	}
	if c.Isolation != nil {
		if err := c.Isolation.ValidateRequirement(); err != nil {
			return nil, err
		}
	}
	return edit, nil
}

// apply changes every setting but the key, which the keyring writes when it rotates the team's data key.
func (e *teamEdit) apply(settings *apikey.Settings) {
	if e.changesCeiling() {
		settings.Ceiling = e.ceilingRules
	}
	if e.AuditContent != nil {
		settings.AuditContent = *e.AuditContent
	}
	if e.Retention != nil {
		settings.Retention = *e.Retention
	}
	if e.LegalHold != nil {
		settings.LegalHold = *e.LegalHold
	}
	if e.Isolation != nil {
		settings.Isolation = *e.Isolation
	}
}

// auditDetails describes what apply changes. It is empty if apply changes nothing.
func (e *teamEdit) auditDetails() audit.Details {
	details := audit.Details{}
	if e.changesCeiling() {
		details["ceiling"] = e.ceilingRules
	}
	if e.AuditContent != nil {
		details["audit_content"] = *e.AuditContent
	}
	if e.Retention != nil {
		details["retention"] = audit.Seconds(*e.Retention)
	}
	if e.LegalHold != nil {
		details["legal_hold"] = *e.LegalHold
	}
	if e.Isolation != nil {
		details["require_isolation"] = *e.Isolation
	}
	return details
}

func (s *Service) saveSettings(ctx context.Context, teamID string, edit *teamEdit) error {
	if edit.Key != nil || edit.RotateKey {
		if err := s.rotateDataKey(ctx, teamID, edit.Key); err != nil {
			return err
		}
	}

	details := edit.auditDetails()
	if len(details) == 0 {
		return nil
	}
	event := audit.New(ctx, teamID, audit.TeamUpdate, "", details)
	return s.DB.UpdateTeam(ctx, teamID, edit.apply, idempotency.CommitWith(ctx, event))
}

// rotateDataKey gives a team a new data key. If newKeyURL is nil, the team keeps the external key that it has, if any.
func (s *Service) rotateDataKey(ctx context.Context, teamID string, newKeyURL *string) error {
	team, err := s.findTeam(ctx, teamID)
	if err != nil {
		return err
	}
	keyURL := team.Key
	if newKeyURL != nil {
		keyURL = *newKeyURL
	}

	var external kms.Key
	if keyURL != "" {
		external, err = kms.Parse(keyURL)
		if err != nil {
			return errdefs.New(errdefs.Invalid, "the key cannot be used: %v", err).
				WithHint("to make a key file, save the output of `paddock team keygen`")
		}
	}
	if err := s.Keyring.CheckKey(teamID); err != nil {
		return err
	}

	details := audit.Details{"key": audit.Truncate(string(external)), "rotated": true}
	return s.Keyring.Rotate(ctx, teamID, external, audit.New(ctx, teamID, audit.TeamUpdate, "", details))
}
