// Package kms uses a key that is kept outside Paddock: in a file of age identities, or in a key management service.
// The server uses such a key to wrap a team's key, and the CLI generates key files.
package kms

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"gocloud.dev/secrets"
	_ "gocloud.dev/secrets/awskms"        // Registers the URL scheme awskms.
	_ "gocloud.dev/secrets/azurekeyvault" // Registers the URL scheme azurekeyvault.
	_ "gocloud.dev/secrets/gcpkms"        // Registers the URL scheme gcpkms.
	_ "gocloud.dev/secrets/hashivault"    // Registers the URL scheme hashivault.
)

// Key is the location of an external key: the absolute path of a key file, or the URL of a key in a service.
// Nothing is cached between uses, so a key that has been revoked stops working at once.
type Key string

// Parse validates the location of a key. It turns a file: URL into a path.
func Parse(location string) (Key, error) {
	location = strings.TrimSpace(location)
	if strings.ContainsRune(location, 0) {
		return "", invalidLocationError()
	}
	if filepath.IsAbs(location) {
		return Key(location), nil
	}

	u, err := url.Parse(location)
	if err != nil {
		return "", invalidLocationError()
	}
	if u.Scheme == "file" && u.Host == "" && filepath.IsAbs(u.Path) {
		return Parse(u.Path)
	}
	if u.User != nil || !secrets.DefaultURLMux().ValidKeeperScheme(u.Scheme) {
		return "", invalidLocationError()
	}
	return Key(location), nil
}

// invalidLocationError does not quote the location, because the user may have pasted the key itself.
func invalidLocationError() error {
	schemes := strings.Join(secrets.DefaultURLMux().KeeperSchemes(), ", ")
	return fmt.Errorf("it is neither the absolute path of a file on the server, nor a URL of %s", schemes)
}

// backend is an opened key.
type backend interface {
	Encrypt(ctx context.Context, plaintext []byte) ([]byte, error)
	Decrypt(ctx context.Context, ciphertext []byte) ([]byte, error)
	Close() error
}

// Encrypt encrypts a short value, such as another key.
func (k Key) Encrypt(ctx context.Context, plaintext []byte) ([]byte, error) {
	return k.use(ctx, func(b backend) ([]byte, error) { return b.Encrypt(ctx, plaintext) })
}

// Decrypt reverses Encrypt.
func (k Key) Decrypt(ctx context.Context, ciphertext []byte) ([]byte, error) {
	return k.use(ctx, func(b backend) ([]byte, error) { return b.Decrypt(ctx, ciphertext) })
}

// use opens the key and runs an operation with it. The work is done in a goroutine, so that use returns when ctx is
// canceled even if a file system or a service's client hangs.
func (k Key) use(ctx context.Context, operation func(backend) ([]byte, error)) ([]byte, error) {
	type result struct {
		output []byte
		err    error
	}
	done := make(chan result, 1)
	go func() {
		b, err := k.open(ctx)
		if err != nil {
			done <- result{err: err}
			return
		}
		defer b.Close()
		output, err := operation(b)
		done <- result{output: output, err: err}
	}()

	select {
	case r := <-done:
		return r.output, r.err
	case <-ctx.Done():
		return nil, errors.New("it did not answer in time")
	}
}

func (k Key) open(ctx context.Context) (backend, error) {
	if filepath.IsAbs(string(k)) {
		return readKeyFile(string(k))
	}

	// The library keeps the service's client for later calls, so the client must not end with this call's context.
	keeper, err := secrets.OpenKeeper(context.WithoutCancel(ctx), string(k))
	if err != nil {
		return nil, fmt.Errorf("connect to the key service: %w", err)
	}
	return keeper, nil
}
