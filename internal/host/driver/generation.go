package driver

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

const (
	generationPrefix = "generation-"
	// generationIDSize is the number of random bytes in a generation's name.
	generationIDSize = 16
)

// NewGenerationName returns a name that no other generation has.
func NewGenerationName() string {
	id := make([]byte, generationIDSize)
	_, _ = rand.Read(id) // This never fails.
	return generationPrefix + hex.EncodeToString(id)
}

// IsGeneration reports whether a file in a checkpoint is a generation: an immutable file of pages, which later
// checkpoints of the guest and of its forks have too. Two generations with the same name have the same content, so one
// can be a hard link to the other.
func IsGeneration(name string) bool {
	id, hasPrefix := strings.CutPrefix(name, generationPrefix)
	decoded, err := hex.DecodeString(id)
	return hasPrefix && err == nil && len(decoded) == generationIDSize
}
