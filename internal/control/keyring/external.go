package keyring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/kms"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// externalFormatVersion is the first byte of a team key that an external key wraps. After it come the external key's
// location, a NUL, and the external key's own ciphertext.
const externalFormatVersion = 2

// externalTimeout bounds each use of an external key.
const externalTimeout = 5 * time.Second

func isExternallyWrapped(k *database.WrappedKey) bool {
	return bytes.HasPrefix(k.Ciphertext, []byte{externalFormatVersion})
}

// unwrapExternally ignores the cancellation of ctx, because a failure counts against the external key.
func unwrapExternally(ctx context.Context, k *database.WrappedKey) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), externalTimeout)
	defer cancel()

	location, ciphertext, _ := bytes.Cut(k.Ciphertext[1:], []byte{0})
	secret, err := kms.Key(location).Decrypt(ctx, ciphertext)
	if err != nil {
		reason := rpc.Sanitize(err.Error())
		return nil, errdefs.New(errdefs.KeyUnavailable, "the team's key %s cannot be used: %s", location, reason).
			WithHint("restore access to the key; the team's snapshots and secrets cannot be decrypted until then")
	}
	return secret, nil
}

func wrapExternally(ctx context.Context, external kms.Key, secret []byte) ([]byte, error) {
	ciphertext, err := encryptAndVerify(ctx, external, secret)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "the key %s cannot be used: %s", external, rpc.Sanitize(err.Error())).
			WithHint("check that the server can reach the key; nothing has been changed")
	}
	return fmt.Appendf(nil, "%c%s\x00%s", externalFormatVersion, external, ciphertext), nil
}

// encryptAndVerify decrypts its own result, because a key that may encrypt but not decrypt would lose all of the team's
// data.
func encryptAndVerify(ctx context.Context, external kms.Key, secret []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*externalTimeout)
	defer cancel()

	ciphertext, err := external.Encrypt(ctx, secret)
	if err != nil {
		return nil, err
	}
	decrypted, err := external.Decrypt(ctx, ciphertext)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(decrypted, secret) {
		return nil, errors.New("it does not decrypt what it has encrypted")
	}
	return ciphertext, nil
}
