package kms_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/kms"
)

func TestParse(t *testing.T) {
	for location, want := range map[string]kms.Key{
		" /etc/team.key\n":     "/etc/team.key", //nolint:gocritic // the spaces are the point
		"file:///etc/team.key": "/etc/team.key",
		"hashivault://team":    "hashivault://team",
	} {
		key, err := kms.Parse(location)
		require.NoError(t, err, location)
		require.Equal(t, want, key)
	}

	for _, location := range []string{"AGE-SECRET", "/AGE-SECRET\x00", "file://AGE-SECRET/a", "awskms://me:AGE-SECRET@a"} {
		_, err := kms.Parse(location)
		require.Error(t, err, location)
		require.NotContains(t, err.Error(), "AGE-SECRET")
	}
}

func TestAKeyFileDecryptsWithAnyOfItsIdentities(t *testing.T) {
	path := filepath.Join(t.TempDir(), "team.key")
	key := kms.Key(path)
	write := func(content string) { require.NoError(t, os.WriteFile(path, []byte(content), 0o600)) }
	first, err := kms.Generate()
	require.NoError(t, err)
	second, err := kms.Generate()
	require.NoError(t, err)

	write(first)
	ciphertext, err := key.Encrypt(t.Context(), []byte("secret"))
	require.NoError(t, err)

	write(second + "\n  " + first)
	plaintext, err := key.Decrypt(t.Context(), ciphertext)
	require.NoError(t, err)
	require.Equal(t, "secret", string(plaintext))

	for content, want := range map[string]string{
		second:            "it is not the key",
		"":                "not a file of age identities",
		first + "private": "not a file of age identities",
	} {
		write(content)
		_, err = key.Decrypt(t.Context(), ciphertext)
		require.ErrorContains(t, err, want)
	}
}
