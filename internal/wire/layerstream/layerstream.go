// Package layerstream defines the stream in which a sandbox's writable layer travels between the guest agent and the
// host. The guest agent, the runner and the server all use it.
//
// A stream is a sequence of frames. A frame is a Kind, a length as a varint, and a payload of that length. Old guest
// agents live on in checkpoints, so the meaning of a kind must never change.
package layerstream

// Kind is the first byte of a frame.
type Kind byte

// The kinds of frame.
const (
	// Entry starts a file, a directory or another entry. Its payload is a snapshotpb.Entry with no pieces. A regular
	// file's content follows in Data, Hole and Keep frames.
	Entry Kind = 'E'
	// Same is an entry that is unchanged from the base snapshot, or is another name for a file earlier in this stream.
	// Its payload is a snapshotpb.Entry with only the path and the inode.
	Same Kind = 'S'
	// SameTree is a directory that is unchanged from the base snapshot, with everything below it. Its payload is a
	// snapshotpb.Entry with only the path and the inode. The base may have the directory at another path.
	SameTree Kind = 'T'
	// Data is the next part of the current file's content.
	Data Kind = 'D'
	// Hole is a run of zeros in the current file. Its length is the number of zeros, and it has no payload.
	Hole Kind = 'H'
	// Keep is a run of the current file that is unchanged from the base snapshot's file with the same inode, at the
	// same offset. Its length is the number of bytes, and it has no payload.
	Keep Kind = 'K'
	// Retract cancels the current entry.
	Retract Kind = 'R'
	// Unstable says that the current file changed while it was being read.
	Unstable Kind = 'U'
	// Repeat refers to frames that the first pass has sent. Its payload is their offset and their length, as varints.
	// It occurs only in a last pass, and Splice replaces it.
	Repeat Kind = 'P'
	// End is the last frame of a complete stream. A stream without it has been truncated.
	End Kind = 'Z'
	// Failure takes the place of End when the writer has failed. Its payload is the error's text.
	Failure Kind = 'X'
)

// hasPayload reports whether a frame's length is that of a payload, and not of a run of the current file.
func (k Kind) hasPayload() bool { return k != Hole && k != Keep }

const (
	// MaxFrame is the largest payload that a frame may have.
	MaxFrame = 1 << 20
	// PageSize is the granularity at which Writer.Content detects holes.
	PageSize = 4096
)
