package guestapi

import (
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// IsDirectoryError reports whether a file call failed because its path is a directory. That error has no code of its
// own, so it is recognized by its message, which the first release's guest agent words differently.
func IsDirectoryError(err error) bool {
	if !errdefs.Is(err, errdefs.Invalid) {
		return false
	}
	message := errdefs.From(err).Message
	return strings.HasSuffix(message, "is a directory") || strings.HasSuffix(message, "is a folder")
}
