package textfile

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	// assignmentStart matches everything before a value, and captures the name and the spaces after the equals sign.
	assignmentStart = regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_.-]*)[ \t]*=([ \t]*)`)
	// trailingComment needs a space before the #, so that a value may contain one.
	trailingComment = regexp.MustCompile(`[ \t]#.*`)

	// These match a quoted value, which may span lines, and the rest of its last line. They capture the value.
	doubleQuoted = regexp.MustCompile(`(?s)^"((?:[^"\\]|\\.)*)"[ \t]*(?:#[^\n]*)?(?:\n|$)`)
	singleQuoted = regexp.MustCompile(`^'([^']*)'[ \t]*(?:#[^\n]*)?(?:\n|$)`)

	escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// ParseEnv reads a .env file: NAME=VALUE lines, with optional export, quotes and comments. Unlike the dotenv libraries
// it expands no variables, so a password keeps its dollar signs and the host's environment cannot leak into a sandbox.
// Its errors never quote a value, which may be a secret.
func ParseEnv(text string) (map[string]string, error) {
	env := map[string]string{}
	rest := text
	for {
		rest = strings.TrimLeft(rest, " \t\n")
		if rest == "" {
			return env, nil
		}
		line, nextLines, _ := strings.Cut(rest, "\n")
		if line[0] == '#' {
			rest = nextLines
			continue
		}

		match := assignmentStart.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("line %d is not NAME=VALUE; fix it, or start it with #", lineNumber(text, rest))
		}
		name := match[1]
		valueStart := len(match[0])

		if valueStart == len(line) || (line[valueStart] != '"' && line[valueStart] != '\'') {
			// The spaces after the equals sign are put back, because they tell "A= #comment" from "A=#value".
			unquoted := match[2] + line[valueStart:]
			env[name] = strings.Trim(trailingComment.ReplaceAllString(unquoted, ""), " \t")
			rest = nextLines
			continue
		}

		value, after, ok := cutQuoted(rest[valueStart:])
		if !ok {
			return nil, fmt.Errorf("line %d: the value of %s must end with a closing %c; close the quote",
				lineNumber(text, rest), name, line[valueStart])
		}
		env[name] = value
		rest = after
	}
}

// cutQuoted returns the quoted value at the start of text, and the lines that follow it.
func cutQuoted(text string) (value, after string, ok bool) {
	if match := singleQuoted.FindStringSubmatch(text); match != nil {
		return match[1], text[len(match[0]):], true
	}
	if match := doubleQuoted.FindStringSubmatch(text); match != nil {
		return escapes.Replace(match[1]), text[len(match[0]):], true
	}
	return "", "", false
}

// lineNumber returns the line of text on which its suffix rest begins.
func lineNumber(text, rest string) int { return strings.Count(text[:len(text)-len(rest)], "\n") + 1 }
