package mask

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strings"
)

// encoding determines which characters of a form are interchangeable, and which may be inserted between them.
type encoding int

const (
	encodingNone encoding = iota
	encodingHex
	encodingBase64
)

// form is a secret in one encoding, written in that encoding's canonical characters. In a response, any of the
// characters may also be escaped.
type form struct {
	text     string
	encoding encoding
}

// canonical maps the characters that mean the same in an encoding to a single one.
func (e encoding) canonical(char rune) rune {
	switch {
	case e == encodingNone && char == ' ': // A query string writes a space as a plus sign.
		return '+'
	case e == encodingHex && char >= 'A' && char <= 'F':
		return char - 'A' + 'a'
	case e == encodingBase64 && char == '-':
		return '+'
	case e == encodingBase64 && char == '_':
		return '/'
	}
	return char
}

// isFiller reports whether a character may appear between two characters of a form.
func (e encoding) isFiller(char rune) bool {
	switch char {
	case 0: // UTF-16 puts a NUL between ASCII characters.
		return true
	case '\r', '\n', '\t', ' ':
		return e != encodingNone
	case ':':
		return e == encodingHex
	}
	return false
}

// revealingLength is the number of characters of a form that give away more than MinSecretLength-1 bytes of a secret.
func (e encoding) revealingLength() int {
	switch e {
	case encodingHex:
		return 2*MinSecretLength - 1
	case encodingBase64:
		return MinSecretLength + 1
	default:
		return MinSecretLength
	}
}

func formsOf(secret string) []form {
	forms := []form{{strings.ReplaceAll(secret, " ", "+"), encodingNone}}

	// The search handles any escapes that were applied after an encoding. Escapes that were applied before it change
	// the encoded text, so the common ones are listed here.
	inJSON := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret)
	for _, text := range []string{secret, url.QueryEscape(secret), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)} {
		forms = append(forms, form{hex.EncodeToString([]byte(text)), encodingHex})
		forms = append(forms, base64Forms(text)...)
	}

	// Basic authentication is already base64, and a server may encode that header again.
	for _, encodedOnce := range base64Forms(secret) {
		forms = append(forms, base64Forms(encodedOnce.text)...)
	}
	return forms
}

// base64Forms returns the base64 of text for each of its three possible alignments within longer data. The forms omit
// the characters at either end, which also depend on the neighboring bytes.
func base64Forms(text string) []form {
	const bitsPerByte, bitsPerChar = 8, 6

	var forms []form
	for shift := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), text...))
		start := (shift*bitsPerByte + bitsPerChar - 1) / bitsPerChar
		end := (shift + len(text)) * bitsPerByte / bitsPerChar
		if end-start >= 2*MinSecretLength {
			forms = append(forms, form{encoded[start:end], encodingBase64})
		}
	}
	return forms
}
