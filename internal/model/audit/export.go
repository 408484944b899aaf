package audit

import "slices"

// trailerType marks a line as the Trailer. No event has this type.
const trailerType = "checkpoint"

// Trailer is the last line of an export. An export is in JSON Lines: every event of a log in order, then the Trailer.
type Trailer struct {
	Version    int    `json:"v"`
	Type       string `json:"type"`
	Checkpoint string `json:"checkpoint"`
	// Key is the public key that signed the checkpoint. It proves nothing until it is compared with a copy that was
	// obtained separately.
	Key string `json:"key"`
}

// NewTrailer returns the Trailer for a signed checkpoint and the public key that signed it.
func NewTrailer(checkpoint, key string) Trailer {
	return Trailer{Version: FormatVersion, Type: trailerType, Checkpoint: checkpoint, Key: key}
}

// ExportLine merges a stored leaf and its attachment into one JSON object. attachment is a JSON object, or nil.
func ExportLine(leaf, attachment []byte) []byte {
	if len(attachment) <= len("{}") {
		return leaf
	}
	return slices.Concat(leaf[:len(leaf)-1], []byte(","), attachment[1:])
}
