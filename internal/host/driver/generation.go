package driver

import (
	"encoding/hex"
	"strings"
)

const (
	generationPrefix = "generation-"
	// generationIDSize is the number of random bytes in a generation's name.
	generationIDSize = 16
)

// IsGeneration reports whether a file in a checkpoint is a generation: an immutable file of pages, which later
// checkpoints of the guest and of its forks have too. Two generations with the same name have the same content, so one
// can be a hard link to the other.
func IsGeneration(name string) bool {
	id, hasPrefix := strings.CutPrefix(name, generationPrefix)
	decoded, err := hex.DecodeString(id)
	return hasPrefix && err == nil && len(decoded) == generationIDSize
}
