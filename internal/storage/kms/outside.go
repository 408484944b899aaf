// Package kms uses a key that is kept outside Paddock: in a file, or by a key management service.
package kms

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"gocloud.dev/secrets"
	_ "gocloud.dev/secrets/awskms"        // awskms:
	_ "gocloud.dev/secrets/azurekeyvault" // azurekeyvault:
	_ "gocloud.dev/secrets/gcpkms"        // gcpkms:
	_ "gocloud.dev/secrets/hashivault"    // hashivault:

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// Key is the absolute path of a file with an age identity, or the URL of a key in a service.
// Each use goes there afresh, so that one which has been taken away stops working.
type Key string

// Parse takes a file: URL for its path.
func Parse(location string) (Key, error) {
	location = strings.TrimSpace(location)
	u, err := url.Parse(location)
	switch {
	case strings.ContainsRune(location, 0):
	case filepath.IsAbs(location):
		return Key(location), nil
	case err == nil && u.Scheme == "file" && u.Host == "" && filepath.IsAbs(u.Path):
		return Parse(u.Path)
	case err == nil && u.User == nil && secrets.DefaultURLMux().ValidKeeperScheme(u.Scheme):
		return Key(location), nil
	}
	// It is not quoted, since it may be the key itself.
	return "", fmt.Errorf("it is neither the absolute path of a file on the server, nor a URL of %s",
		strings.Join(secrets.DefaultURLMux().KeeperSchemes(), ", "))
}

// Generate returns the content of a new key file.
func Generate() (string, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("# public key: %s\n%s\n", identity.Recipient(), identity), nil
}

type keeper interface {
	Encrypt(ctx context.Context, plain []byte) ([]byte, error)
	Decrypt(ctx context.Context, sealed []byte) ([]byte, error)
	Close() error
}

// Encrypt encrypts a few bytes.
func (k Key) Encrypt(ctx context.Context, plain []byte) ([]byte, error) {
	return k.use(ctx, keeper.Encrypt, plain)
}

// Decrypt decrypts them.
func (k Key) Decrypt(ctx context.Context, sealed []byte) ([]byte, error) {
	return k.use(ctx, keeper.Decrypt, sealed)
}

// use returns when ctx ends, even if a file system or a client does not.
func (k Key) use(ctx context.Context, do func(keeper, context.Context, []byte) ([]byte, error), in []byte) ([]byte, error) {
	var out []byte
	done := make(chan error, 1)
	go func() {
		keeper, err := k.open(ctx)
		if err == nil {
			defer keeper.Close()
			out, err = do(keeper, ctx, in)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return out, err
	case <-ctx.Done():
		return nil, errors.New("it did not answer in time")
	}
}

func (k Key) open(ctx context.Context) (keeper, error) {
	if !filepath.IsAbs(string(k)) {
		// A service's client is kept for good, and must not end with this call.
		return secrets.OpenKeeper(context.WithoutCancel(ctx), string(k))
	}
	text, err := textfile.Read(string(k))
	if err != nil {
		return nil, err
	}
	var found identities
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		parsed, err := age.ParseIdentities(strings.NewReader(line))
		if err != nil {
			found = nil
			break
		}
		found = append(found, parsed...)
	}
	if len(found) == 0 {
		return nil, errors.New("it is not a file of age identities, such as `paddock team keygen` prints")
	}
	return found, nil
}

// identities seal to the first, and open with any.
type identities []age.Identity

func (ids identities) Encrypt(_ context.Context, plain []byte) ([]byte, error) {
	var recipient age.Recipient
	switch first := ids[0].(type) {
	case *age.X25519Identity:
		recipient = first.Recipient()
	case *age.HybridIdentity:
		recipient = first.Recipient()
	default:
		return nil, errors.New("its first identity is of a kind that cannot seal")
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipient)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return sealed.Bytes(), err
}

func (ids identities) Decrypt(_ context.Context, sealed []byte) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(sealed), ids...)
	if _, other := errors.AsType[*age.NoIdentityMatchError](err); other {
		return nil, errors.New("it is not the key that the team's data is sealed by")
	} else if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func (identities) Close() error { return nil }
