package mask

import (
	"html"
	"unicode/utf8"
)

// maxEscapeLength is the length of the longest escape sequence, such as &#x0000002B; or &VerticalLine;.
const maxEscapeLength = 18

// The results of unescape that are not characters.
const (
	// incomplete means that the sequence is a valid start of an escape, and needs more bytes.
	incomplete rune = -1
	invalid    rune = -2
)

func startsEscape(char rune) bool { return char == '%' || char == '\\' || char == '&' }

// unescape decodes an escape sequence of at least two bytes that starts with %, \ or &. The caller adds one byte at
// a time, and stops at the first result other than incomplete.
func unescape(sequence []byte) rune {
	switch sequence[0] {
	case '%':
		return parseDigits(sequence[1:], 16, 2)
	case '&':
		return unescapeEntity(sequence)
	}
	return unescapeBackslash(sequence[1:])
}

// unescapeBackslash decodes what follows the backslash in an escape of JSON, C and similar languages.
func unescapeBackslash(body []byte) rune {
	switch body[0] {
	case 'u':
		return parseDigits(body[1:], 16, 4)
	case 'x':
		return parseDigits(body[1:], 16, 2)
	case '0', '1', '2', '3':
		return parseDigits(body, 8, 3)
	case 'n':
		return '\n'
	case 'r':
		return '\r'
	case 't':
		return '\t'
	}
	if isAlphanumeric(body[0]) || body[0] >= utf8.RuneSelf {
		return invalid
	}
	return rune(body[0])
}

// lowerCaseBit converts an ASCII letter to lower case when it is set.
const lowerCaseBit = 0x20

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isAlphanumeric(b byte) bool {
	return isDigit(b) || (b|lowerCaseBit >= 'a' && b|lowerCaseBit <= 'z')
}

// parseDigits returns the value of an escape that has exactly count digits.
func parseDigits(digits []byte, base rune, count int) rune {
	var value rune
	for _, b := range digits {
		if !isAlphanumeric(b) {
			return invalid
		}
		digit := rune(b - '0')
		if !isDigit(b) {
			digit = rune((b|lowerCaseBit)-'a') + 10
		}
		if digit >= base {
			return invalid
		}
		value = value*base + digit
	}
	if len(digits) < count {
		return incomplete
	}
	return value
}

// unescapeEntity decodes an HTML character reference that stands for a single character.
func unescapeEntity(sequence []byte) rune {
	last := sequence[len(sequence)-1]
	if last != ';' {
		canContinue := isAlphanumeric(last) || (last == '#' && len(sequence) == 2)
		if canContinue && len(sequence) < maxEscapeLength {
			return incomplete
		}
		return invalid
	}

	text := html.UnescapeString(string(sequence))
	char, size := utf8.DecodeRuneInString(text)
	if size != len(text) {
		return invalid
	}
	return char
}
