// Package shell writes text for a POSIX shell to read.
package shell

import "strings"

// Quote returns a word that a shell expands to exactly text.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Command returns a command line that runs argv.
func Command(argv []string) string {
	words := make([]string, len(argv))
	for i, argument := range argv {
		words[i] = Quote(argument)
	}
	return strings.Join(words, " ")
}
