package database

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Cipher encrypts the parts of records that can hold a user's variables. A label ties a ciphertext to its record.
// Its methods may use the database, so they are never called within a transaction or while a query's rows are open.
type Cipher interface {
	// EncryptRecord uses a team's key, or the server's key if team is empty.
	EncryptRecord(ctx context.Context, team string, plaintext []byte, label string) ([]byte, error)
	// DecryptRecord decrypts a record of a team, whichever of the two keys was used.
	DecryptRecord(ctx context.Context, team string, ciphertext []byte, label string) ([]byte, error)
}

// serverKey stands for the server where the owner of a key is expected.
const serverKey = ""

var errNoCipher = errors.New("the master key has not been loaded")

// UseCipher turns on encryption. Until then, records are written in plain text.
// Call it before any other goroutine uses the database.
func (db *DB) UseCipher(ctx context.Context, cipher Cipher) error {
	db.cipher = cipher
	_, err := db.hasOutdatedReplicas(ctx)
	return err
}

// encrypt encrypts a value as JSON under the key of a team, or under serverKey.
// It returns nil if records must be written in plain text for now.
func (db *DB) encrypt(ctx context.Context, keyOwner, label string, value any) ([]byte, error) {
	if db.cipher == nil {
		return nil, nil
	}
	outdated, err := db.hasOutdatedReplicas(ctx)
	if err != nil || outdated {
		return nil, err
	}

	plaintext, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", label, err)
	}
	ciphertext, err := db.cipher.EncryptRecord(ctx, keyOwner, plaintext, label)
	if err != nil {
		return nil, fmt.Errorf("encrypt %s: %w", label, err)
	}
	return ciphertext, nil
}

func (db *DB) decrypt(ctx context.Context, team, label string, ciphertext []byte, dest any) error {
	if db.cipher == nil {
		return errNoCipher
	}
	plaintext, err := db.cipher.DecryptRecord(ctx, team, ciphertext, label)
	if err != nil {
		return fmt.Errorf("decrypt %s: %w", label, err)
	}
	if err := json.Unmarshal(plaintext, dest); err != nil {
		return fmt.Errorf("decode %s: %w", label, err)
	}
	return nil
}

// The labels are authenticated along with the ciphertexts, so they can never change.

func sandboxLabel(sb *sandbox.Sandbox) string { return "the variables of " + sb.ID }
func templateLabel(t *Template) string        { return "the template " + t.pinOwner() }
func buildLabel(b *Build) string              { return "the error of " + b.ID }

// sandboxSecrets is the encrypted part of a sandbox's record. It is a stored format: never rename a key.
type sandboxSecrets struct {
	Env map[string]string `json:"env,omitzero"`
	// Manifest has the template's variables.
	Manifest json.RawMessage `json:"manifest,omitzero"`
	// MCP has URLs and command lines, which often carry a token.
	MCP []sandbox.MCP `json:"mcp,omitzero"`
}

func secretsOf(sb *sandbox.Sandbox) sandboxSecrets {
	secrets := sandboxSecrets{Env: sb.Env, Manifest: sb.Manifest}
	if sb.Agent != nil {
		secrets.MCP = sb.Agent.MCP
	}
	return secrets
}

func setSecrets(sb *sandbox.Sandbox, secrets sandboxSecrets) {
	sb.Env = secrets.Env
	sb.Manifest = secrets.Manifest
	if sb.Agent != nil {
		agent := *sb.Agent // A fork shares the pointer with its parent.
		agent.MCP = secrets.MCP
		sb.Agent = &agent
	}
}

// withoutSecrets returns the copy of a sandbox that is stored in plain text. The copy has no secrets if they are
// encrypted, or if the sandbox has been deleted.
func withoutSecrets(sb *sandbox.Sandbox) *sandbox.Sandbox {
	stored := *sb
	if sb.Ciphertext != nil || sb.Deleted() {
		setSecrets(&stored, sandboxSecrets{})
	}
	return &stored
}

func (db *DB) encryptSandbox(ctx context.Context, keyOwner string, sb *sandbox.Sandbox) (err error) {
	sb.Ciphertext, err = db.encrypt(ctx, keyOwner, sandboxLabel(sb), secretsOf(sb))
	return err
}

// encryptSandboxes sets the ciphertext in each sandbox of a change set.
func (db *DB) encryptSandboxes(ctx context.Context, c ChangeSet) error {
	for _, sb := range c.Insert {
		// A copy of a record that could not be decrypted would be stored without its variables.
		if sb.DecryptErr != nil {
			return sb.DecryptErr
		}
		if err := db.encryptSandbox(ctx, sb.Team, sb); err != nil {
			return err
		}
	}

	sb := c.Update
	if sb == nil {
		return nil
	}
	if sb.Deleted() {
		sb.Ciphertext = nil
		return nil
	}
	if sb.Ciphertext == nil {
		// An earlier release wrote the record. An update must succeed even while the team's key is revoked,
		// so it uses the server's key until EncryptPlaintextRecords gets to this team.
		return db.encryptSandbox(ctx, serverKey, sb)
	}
	return nil
}

// decryptSandboxes notes a failure in the record itself, since such a sandbox can still be listed and deleted.
func (db *DB) decryptSandboxes(ctx context.Context, boxes ...*sandbox.Sandbox) {
	for _, sb := range boxes {
		if sb.Ciphertext == nil {
			continue
		}
		var secrets sandboxSecrets
		sb.DecryptErr = db.decrypt(ctx, sb.Team, sandboxLabel(sb), sb.Ciphertext, &secrets)
		setSecrets(sb, secrets)
	}
}

// encryptTemplate returns the manifest without its variables, and the whole manifest encrypted. If there is nothing to
// encrypt, or encryption is off, it returns the whole manifest and no ciphertext.
func (db *DB) encryptTemplate(
	ctx context.Context, keyOwner string, t *Template,
) (manifest string, ciphertext []byte, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(t.Manifest, &fields); err != nil {
		return "", nil, fmt.Errorf("decode %s: %w", templateLabel(t), err)
	}
	if fields["env"] == nil {
		return string(t.Manifest), nil, nil
	}

	ciphertext, err = db.encrypt(ctx, keyOwner, templateLabel(t), t.Manifest)
	if err != nil {
		return "", nil, err
	}
	if ciphertext == nil {
		return string(t.Manifest), nil, nil
	}

	delete(fields, "env")
	public, err := json.Marshal(fields)
	if err != nil {
		return "", nil, fmt.Errorf("encode %s: %w", templateLabel(t), err)
	}
	return string(public), ciphertext, nil
}

// encryptBuild returns the details with a placeholder for the build's error, and that error encrypted. The error quotes
// the build's output, which may show its arguments. The details are safe to store even if encryptBuild fails.
func (db *DB) encryptBuild(
	ctx context.Context, keyOwner string, b *Build,
) (details BuildDetails, ciphertext []byte, err error) {
	details = b.BuildDetails
	if b.Error == nil || b.Error.Code == errdefs.KeyUnavailable {
		return details, nil, nil
	}

	ciphertext, err = db.encrypt(ctx, keyOwner, buildLabel(b), b.Error)
	if ciphertext != nil || err != nil {
		details.Error = errdefs.New(b.Error.Code, "the build failed, and its error cannot be shown without the team's key")
	}
	return details, ciphertext, err
}

func (db *DB) decryptBuilds(ctx context.Context, builds ...*Build) {
	for _, b := range builds {
		if b.ciphertext == nil {
			continue
		}
		var buildErr errdefs.Error
		b.decryptErr = db.decrypt(ctx, b.Team, buildLabel(b), b.ciphertext, &buildErr)
		if b.decryptErr == nil {
			b.Error = &buildErr
		}
	}
}
