package apikey

import (
	"time"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Team owns sandboxes and API keys. A team cannot see anything that belongs to another team.
type Team struct {
	ID        string
	Name      string
	CreatedAt time.Time
	Settings
}

// Settings are the parts of a team that can be changed. They are a stored format: add fields, but never rename a key.
type Settings struct {
	// Ceiling is the most that the team's sandboxes may reach. Nil means no limit, and an empty list allows nothing.
	Ceiling []netpolicy.Rule `json:"ceiling,omitzero"`
	// AuditContent makes the audit log record command output, file bodies and query strings.
	AuditContent bool `json:"audit_content,omitempty"`
	// Retention is how long automatic snapshots are kept. Zero means that the server's schedule applies.
	Retention time.Duration `json:"retention,omitempty"`
	// LegalHold prevents the deletion of any of the team's sandboxes and snapshots.
	LegalHold bool `json:"legal_hold,omitempty"`
	// Key is the URL of the team's encryption key in an external KMS, if the team has supplied such a key.
	Key string `json:"key,omitempty"`
	// Isolation, if set, is the only isolation with which the team's sandboxes may start.
	Isolation sandbox.Isolation `json:"isolation,omitempty"`
}
