package audit

// Credential names a caller whom the server could not identify because the database was unavailable. It holds no
// secret. One field is set, and it is looked up once the database is back.
type Credential struct {
	KeyHash     string `json:"key_hash,omitempty"`
	KeyID       string `json:"key_id,omitempty"`
	SessionHash string `json:"session_hash,omitempty"`
	// Sandbox is set for a visitor to one of the sandbox's ports.
	Sandbox string `json:"sandbox,omitempty"`
}

// UncheckedError is a failure to look up a credential, which may well be valid.
type UncheckedError struct {
	Credential Credential
	Err        error
}

func (e *UncheckedError) Error() string { return e.Err.Error() }

func (e *UncheckedError) Unwrap() error { return e.Err }
