package audit

// Credential is what a caller presented while the database was unavailable. The server keeps it with the request's
// event, and identifies the caller once the database is back. Exactly one field is set, and none holds a secret.
type Credential struct {
	KeyHash     string `json:"key_hash,omitempty"`
	KeyID       string `json:"key_id,omitempty"`
	SessionHash string `json:"session_hash,omitempty"`
	// Sandbox is set for a visitor to one of the sandbox's ports.
	Sandbox string `json:"sandbox,omitempty"`
}

// UncheckedError means that a credential could not be looked up. The credential may still be valid.
type UncheckedError struct {
	Credential Credential
	Err        error
}

func (e *UncheckedError) Error() string { return e.Err.Error() }

func (e *UncheckedError) Unwrap() error { return e.Err }
