package database

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Cipher encrypts the parts of records that can hold a user's variables.
// Its methods may read and write the store, so they are never called within a transaction or an open query.
type Cipher interface {
	// EncryptRecord uses a team's key, or the server's own if team is empty.
	EncryptRecord(ctx context.Context, team string, plain []byte, label string) ([]byte, error)
	// DecryptRecord decrypts a record of a team, whichever of the two keys was used.
	DecryptRecord(ctx context.Context, team string, sealed []byte, label string) ([]byte, error)
}

// UseCipher must be called before the store is shared. Until then, records are written in plain text.
func (s *DB) UseCipher(ctx context.Context, cipher Cipher) error {
	s.cipher = cipher
	_, err := s.hasEarlierReplicas(ctx)
	return err
}

var errNoCipher = errors.New("the master key has not been loaded")

// seal encrypts a value as JSON under the key of owner. It returns nil if records must be written in plain text.
func (s *DB) seal(ctx context.Context, owner, label string, value any) ([]byte, error) {
	if s.cipher == nil {
		return nil, nil
	}
	earlier, err := s.hasEarlierReplicas(ctx)
	if err != nil || earlier {
		return nil, err
	}
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", label, err)
	}
	return s.cipher.EncryptRecord(ctx, owner, plain, label)
}

func (s *DB) open(ctx context.Context, team, label string, sealed []byte, into any) error {
	if s.cipher == nil {
		return errNoCipher
	}
	plain, err := s.cipher.DecryptRecord(ctx, team, sealed, label)
	if err != nil {
		return fmt.Errorf("decrypt %s: %w", label, err)
	}
	return json.Unmarshal(plain, into)
}

// sandboxSecrets is the encrypted part of a sandbox's record. It is a stored format: add, but never rename.
type sandboxSecrets struct {
	Env map[string]string `json:"env,omitzero"`
	// Manifest has the template's variables.
	Manifest json.RawMessage `json:"manifest,omitzero"`
	// MCP has URLs and command lines, which often carry a token.
	MCP []sandbox.MCP `json:"mcp,omitzero"`
}

func sandboxLabel(box *sandbox.Sandbox) string { return "the variables of " + box.ID }

func secretsOf(box *sandbox.Sandbox) sandboxSecrets {
	secrets := sandboxSecrets{Env: box.Env, Manifest: box.Manifest}
	if box.Agent != nil {
		secrets.MCP = box.Agent.MCP
	}
	return secrets
}

func (secrets sandboxSecrets) putIn(box *sandbox.Sandbox) {
	box.Env = secrets.Env
	box.Manifest = secrets.Manifest
	if box.Agent != nil {
		agent := *box.Agent // a fork shares the original with its parent
		agent.MCP = secrets.MCP
		box.Agent = &agent
	}
}

// plainDetails is the JSON column of a sandbox, without what is encrypted or what its deletion has discarded.
func plainDetails(box *sandbox.Sandbox) document {
	plain := *box
	if box.Ciphertext != nil || box.Deleted() {
		sandboxSecrets{}.putIn(&plain)
	}
	return document{details(&plain)}
}

// sealSandboxes sets Sealed in each record of a write.
func (s *DB) sealSandboxes(ctx context.Context, w ChangeSet) (err error) {
	for _, box := range w.Insert {
		if box.DecryptErr != nil {
			return box.DecryptErr
		}
		box.Ciphertext, err = s.seal(ctx, box.Team, sandboxLabel(box), secretsOf(box))
		if err != nil {
			return err
		}
	}
	box := w.Update
	switch {
	case box == nil:
	case box.Deleted():
		box.Ciphertext = nil
	case box.Ciphertext == nil:
		// An earlier release wrote the record. The write must succeed even while the team's key is revoked,
		// so it uses the server's key until SealEarlierRecords gets to this team.
		box.Ciphertext, err = s.seal(ctx, "", sandboxLabel(box), secretsOf(box))
	}
	return err
}

// openSandboxes decrypts what it can. A record that it cannot decrypt is still good for listing and deleting.
func (s *DB) openSandboxes(ctx context.Context, boxes ...*sandbox.Sandbox) {
	for _, box := range boxes {
		if box.Ciphertext == nil {
			continue
		}
		var secrets sandboxSecrets
		box.DecryptErr = s.open(ctx, box.Team, sandboxLabel(box), box.Ciphertext, &secrets)
		secrets.putIn(box)
	}
}

func (t *Template) label() string { return "the template " + t.holder() }

// sealTemplate returns the manifest and sealed columns. The first has all but the variables.
func (s *DB) sealTemplate(ctx context.Context, owner string, t *Template) (plain string, sealed []byte, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(t.Manifest, &fields); err != nil {
		return "", nil, fmt.Errorf("read %s: %w", t.label(), err)
	}
	if fields["env"] == nil {
		return string(t.Manifest), nil, nil
	}
	sealed, err = s.seal(ctx, owner, t.label(), t.Manifest)
	if sealed == nil {
		return string(t.Manifest), nil, err
	}
	delete(fields, "env")
	rest, err := json.Marshal(fields)
	return string(rest), sealed, err
}

func (b *Build) label() string { return "the error of " + b.ID }

// sealBuild returns the details and sealed columns. A build's error quotes its output, and so perhaps its arguments.
func (s *DB) sealBuild(ctx context.Context, owner string, b *Build) (plain BuildDetails, sealed []byte, err error) {
	plain = b.BuildDetails
	if b.Error == nil || b.Error.Code == errdefs.KeyUnavailable {
		return plain, nil, nil
	}
	sealed, err = s.seal(ctx, owner, b.label(), b.Error)
	if sealed != nil || err != nil {
		plain.Error = errdefs.New(b.Error.Code, "the build failed, and its error cannot be shown without the team's key")
	}
	return plain, sealed, err
}

func (s *DB) openBuilds(ctx context.Context, builds ...*Build) {
	for _, b := range builds {
		if b.sealed == nil {
			continue
		}
		var whole errdefs.Error
		b.locked = s.open(ctx, b.Team, b.label(), b.sealed, &whole)
		if b.locked == nil {
			b.Error = &whole
		}
	}
}
