// Package ids generates and recognizes the IDs of Paddock's objects. All of Paddock's programs use it.
//
// An ID is a two-letter kind followed by 18 characters of lower-case base32. That fits in a host name, and the fixed
// length means that no ID is a prefix of another.
package ids

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
)

// Kind is the two-letter prefix that says what type of object an ID refers to.
type Kind string

// The kinds of ID. A new kind must also be added to pattern.
const (
	Sandbox Kind = "sb"
	Command Kind = "cm"
	Watch   Kind = "wt"
	Runner  Kind = "rn"
	Team    Kind = "tm"
	Key     Kind = "ky"
	Secret  Kind = "sc"
	Webhook Kind = "wh"
	// DataKey is an encryption key, whereas Key is an API key.
	DataKey  Kind = "sk"
	Snapshot Kind = "sn"
	Pack     Kind = "pk"
	Context  Kind = "cx"
	Cell     Kind = "ce"
	Volume   Kind = "vl"
	Build    Kind = "bd"
	Upload   Kind = "up"
	Turn     Kind = "tn"
	Batch    Kind = "bt"
	GPULease Kind = "gl"
)

var (
	encoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
	// The third character is a digit, so that no ordinary word is mistaken for an ID.
	pattern = regexp.MustCompile(`^(sb|cm|wt|rn|tm|ky|sc|wh|sk|sn|pk|cx|ce|vl|bd|up|tn|bt|gl)[2-7][a-z2-7]{17}$`)
)

// New returns a random ID.
func New(kind Kind) string { return Derive(kind, rand.Text()) }

// Derive returns an ID that depends only on the kind and the seed. A retried request derives the same ID, and so finds
// the object from its first attempt instead of creating a duplicate.
func Derive(kind Kind, seed string) string {
	sum := sha256.Sum256([]byte(string(kind) + seed))
	digit := '2' + rune(sum[31]%6)
	return string(kind) + string(digit) + encoding.EncodeToString(sum[:])[:17]
}

// Valid reports whether s is a well-formed ID of any kind.
func Valid(s string) bool { return pattern.MatchString(s) }

// Is reports whether s is a well-formed ID of the given kind.
func Is(kind Kind, s string) bool { return strings.HasPrefix(s, string(kind)) && Valid(s) }
