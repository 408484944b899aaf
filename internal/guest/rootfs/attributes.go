package rootfs

import (
	"bytes"
	"strings"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

const (
	overlayAttributePrefix = "trusted.overlay."
	// opaqueAttribute marks a directory that hides the template's directory of the same name.
	opaqueAttribute = overlayAttributePrefix + "opaque"
)

// IsOverlayAttribute reports whether the overlay keeps its own state in an extended attribute.
func IsOverlayAttribute(name string) bool { return strings.HasPrefix(name, overlayAttributePrefix) }

// AddAttribute records an extended attribute in the entry of a file of the writable layer. Of the overlay's own
// attributes, a snapshot needs only the mark of an opaque directory.
func AddAttribute(entry *snapshotpb.Entry, name string, value []byte) {
	if name == opaqueAttribute {
		entry.Opaque = len(entry.GetPath()) > 0 && string(value) == "y"
	} else if !IsOverlayAttribute(name) {
		entry.Attributes = append(entry.Attributes, &snapshotpb.Attribute{Name: []byte(name), Value: bytes.Clone(value)})
	}
}
