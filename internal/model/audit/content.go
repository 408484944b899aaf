package audit

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"unicode/utf8"
)

// MaxContent is how many bytes an event keeps of each piece of content.
const MaxContent = 64 << 10

// Content is data that users or their programs wrote, such as command output. It is recorded only for teams that have
// opted in.
type Content map[string]string

// Add stores up to MaxContent bytes of data, and returns c. Text is stored under name, and binary data is stored in
// base64 under name + "_base64".
func (c Content) Add(name string, data []byte) Content {
	data = truncateContent(data)
	switch {
	case !utf8.Valid(data):
		c[name+"_base64"] = base64.StdEncoding.EncodeToString(data)
	case len(data) > 0:
		c[name] = string(data)
	}
	return c
}

// truncateContent cuts text between characters, so that the cut does not make it look like binary data.
func truncateContent(data []byte) []byte {
	if len(data) <= MaxContent {
		return data
	}
	for size := MaxContent; size > MaxContent-utf8.UTFMax; size-- {
		if utf8.Valid(data[:size]) {
			return data[:size]
		}
	}
	return data[:MaxContent]
}

// Attachment is the part of an event that is outside the Merkle tree, and so can be erased.
type Attachment struct {
	Content Content `json:"content,omitempty"`
	// Salt prevents erased content from being guessed from its hash.
	Salt string `json:"content_salt,omitempty"`
}

// DetachContent removes the content from the event and returns it. The event keeps the content's salted hash.
func (e *Event) DetachContent() (Attachment, error) {
	content, err := canonicalJSON(e.Content)
	if err != nil {
		return Attachment{}, err
	}
	attachment := Attachment{Content: e.Content, Salt: rand.Text()}
	e.ContentHash = hashContent(attachment.Salt, content)
	e.Attachment = Attachment{}
	return attachment, nil
}

func hashContent(salt string, canonical []byte) string {
	sum := sha256.Sum256(append([]byte(salt+"\n"), canonical...))
	return hex.EncodeToString(sum[:])
}
