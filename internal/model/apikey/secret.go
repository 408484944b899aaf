package apikey

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const (
	prefix = "pdk_"
	// e2bPrefix can replace prefix in any secret, because E2B's clients refuse a key that starts otherwise.
	e2bPrefix  = "e2b_"
	secretSize = 20
)

// NewSecret returns the random secret for a new key.
func NewSecret() string {
	raw := make([]byte, secretSize)
	_, _ = rand.Read(raw) // Read never fails.
	return prefix + hex.EncodeToString(raw)
}

// Hash returns the value that is stored in place of a secret, and reports whether the secret is well formed.
// A fast hash is enough, because 160 random bits cannot be guessed.
func Hash(secret string) (string, bool) {
	digits, hasPrefix := strings.CutPrefix(secret, prefix)
	if !hasPrefix {
		digits, hasPrefix = strings.CutPrefix(secret, e2bPrefix)
	}
	raw, err := hex.DecodeString(digits)
	wellFormed := hasPrefix && err == nil && len(raw) == secretSize

	sum := sha256.Sum256(raw)
	return hex.EncodeToString(sum[:]), wellFormed
}
