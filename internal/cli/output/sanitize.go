package output

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/paddock-run/paddock/internal/sys/shell"
)

// Printable escapes the characters with which a sandbox could control the terminal or break a table's layout. It shows
// empty text as "-", so that a table has no missing cells.
func Printable(text string) string {
	if text == "" {
		return "-"
	}

	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}

// MarkControls replaces the control characters in text of several lines with U+FFFD, so that the reader sees where they
// were. It keeps tabs and line endings.
func MarkControls(text string) string {
	return mapControls(strings.ReplaceAll(text, "\r\n", "\n"), unicode.ReplacementChar)
}

// StripControls removes the control characters from text of several lines. It keeps tabs and newlines.
func StripControls(text string) string { return mapControls(text, -1) }

func mapControls(text string, replacement rune) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return replacement
		}
		return r
	}, text)
}

// ShellQuote quotes text for a POSIX shell, unless it needs no quotes.
func ShellQuote(text string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/"
	if strings.Trim(text, safe) == "" {
		return text
	}
	return shell.Quote(text)
}
