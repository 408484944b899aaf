package mask

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strings"
)

// encoding says which characters of a form stand for each other, and what may come between them.
type encoding int

const (
	verbatim encoding = iota
	hexadecimal
	base64Text
)

// form is a secret in one encoding. In a reply, each of its characters may be escaped as well.
type form struct {
	text     string
	encoding encoding
}

// canonical maps the characters that are equal in an encoding to the one that forms are written with.
func (e encoding) canonical(c rune) rune {
	switch {
	case e == verbatim && c == ' ': // as in a query
		return '+'
	case e == hexadecimal && c >= 'A' && c <= 'F':
		return c - 'A' + 'a'
	case e == base64Text && c == '-':
		return '+'
	case e == base64Text && c == '_':
		return '/'
	}
	return c
}

// skips reports whether a character may come between two of a form's. NUL does in UTF-16.
func (e encoding) skips(c rune) bool {
	switch c {
	case 0:
		return true
	case '\r', '\n', '\t', ' ':
		return e != verbatim
	case ':':
		return e == hexadecimal
	}
	return false
}

// telling is how many characters of a form give away more than MinSecret-1 bytes of the secret.
func (e encoding) telling() int {
	switch e {
	case hexadecimal:
		return 2*MinSecret - 1
	case base64Text:
		return MinSecret + 1
	default:
		return MinSecret
	}
}

func formsOf(secret string) []form {
	forms := []form{{strings.ReplaceAll(secret, " ", "+"), verbatim}}
	// Escapes can be matched in any mix only on top of an encoding. Beneath one, these are the usual ones.
	inJSON := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret)
	for _, text := range []string{secret, url.QueryEscape(secret), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)} {
		forms = append(forms, form{hex.EncodeToString([]byte(text)), hexadecimal})
		forms = append(forms, inBase64(text)...)
	}
	// Basic authentication is base64 already, and a server may encode that header again.
	for _, once := range inBase64(secret) {
		forms = append(forms, inBase64(once.text)...)
	}
	return forms
}

// inBase64 returns the three spellings that text has, depending on where it starts.
// They leave out the outer characters, which the text shares with its neighbours.
func inBase64(text string) (forms []form) {
	for shift := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), text...))
		from := (shift*8 + 5) / 6
		to := (shift + len(text)) * 8 / 6
		if to-from >= 2*MinSecret {
			forms = append(forms, form{encoded[from:to], base64Text})
		}
	}
	return forms
}
