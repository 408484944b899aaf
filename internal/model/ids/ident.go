// Package ids makes IDs: a two-letter kind and 18 characters of lower-case
// base32. They fit in a host name, and no ID is the prefix of another.
package ids

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strings"
)

// Kind is the start of an ID.
type Kind string

// The kinds.
const (
	Sandbox Kind = "sb"
	Command Kind = "cm"
	Watch   Kind = "wt"
	Runner  Kind = "rn"
	Team    Kind = "tm"
	Key     Kind = "ky"
	Secret  Kind = "sc"
	Webhook Kind = "wh"
	// DataKey is a key that encrypts.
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
	// The third character is a digit, so that no ordinary word is taken for an ID.
	pattern = regexp.MustCompile(`^(sb|cm|wt|rn|tm|ky|sc|wh|sk|sn|pk|cx|ce|vl|bd|up|tn|bt|gl)[2-7][a-z2-7]{17}$`)
)

// New returns a random ID.
func New(kind Kind) string { return Derive(kind, rand.Text()) }

// Derive returns the same ID for the same seed, so that a retried call makes
// the same thing and not a second one.
func Derive(kind Kind, seed string) string {
	sum := sha256.Sum256([]byte(string(kind) + seed))
	return string(kind) + string('2'+rune(sum[31]%6)) + encoding.EncodeToString(sum[:])[:17]
}

// Valid reports whether s has the form of an ID.
func Valid(s string) bool { return pattern.MatchString(s) }

// Is reports whether s has the form of an ID of a kind.
func Is(kind Kind, s string) bool { return strings.HasPrefix(s, string(kind)) && Valid(s) }
