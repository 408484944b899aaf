package kms

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

var errNotKeyFile = errors.New("it is not a file of age identities, such as `paddock team keygen` prints")

// Generate returns the content of a new key file.
func Generate() (string, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return "", fmt.Errorf("generate an age identity: %w", err)
	}
	return fmt.Sprintf("# public key: %s\n%s\n", identity.Recipient(), identity), nil
}

// keyFile has the identities of a key file. It encrypts with the first, and decrypts with any of them.
type keyFile []age.Identity

// readKeyFile parses each line by itself, so that stray spaces around a line do no harm.
func readKeyFile(path string) (keyFile, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}

	var file keyFile
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		identities, err := age.ParseIdentities(strings.NewReader(line))
		if err != nil {
			// The parser's error is not passed on, because a user can name any file on the server.
			return nil, errNotKeyFile
		}
		file = append(file, identities...)
	}
	if len(file) == 0 {
		return nil, errNotKeyFile
	}
	return file, nil
}

func (f keyFile) Encrypt(_ context.Context, plaintext []byte) ([]byte, error) {
	var recipient age.Recipient
	switch first := f[0].(type) {
	case *age.X25519Identity:
		recipient = first.Recipient()
	case *age.HybridIdentity:
		recipient = first.Recipient()
	default:
		return nil, errors.New("its first identity is of a kind that cannot encrypt")
	}

	var ciphertext bytes.Buffer
	w, err := age.Encrypt(&ciphertext, recipient)
	if err != nil {
		return nil, fmt.Errorf("encrypt: %w", err)
	}
	_, writeErr := w.Write(plaintext)
	if err := errors.Join(writeErr, w.Close()); err != nil {
		return nil, fmt.Errorf("encrypt: %w", err)
	}
	return ciphertext.Bytes(), nil
}

func (f keyFile) Decrypt(_ context.Context, ciphertext []byte) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(ciphertext), f...)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, errors.New("it is not the key that the team's data was encrypted with")
	}
	if err != nil {
		return nil, fmt.Errorf("decrypt: %w", err)
	}

	plaintext, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("decrypt: %w", err)
	}
	return plaintext, nil
}

func (keyFile) Close() error { return nil }
