package textfile

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	assignment = regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_.-]*)[ \t]*=([ \t]*)`)
	comment    = regexp.MustCompile(`[ \t]#.*`)
	quoted     = map[byte]*regexp.Regexp{
		'"':  regexp.MustCompile(`(?s)^"((?:[^"\\]|\\.)*)"[ \t]*(?:#[^\n]*)?(?:\n|$)`),
		'\'': regexp.MustCompile(`^'([^']*)'[ \t]*(?:#[^\n]*)?(?:\n|$)`),
	}
	unescape = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// ParseEnv reads a .env file: NAME=VALUE lines, with optional export, quotes and
// comments. Unlike the dotenv libraries it expands nothing, so a password keeps
// its dollar signs and none of the host's variables can leak into a sandbox.
func ParseEnv(text string) (map[string]string, error) {
	env := map[string]string{}
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\n")
		if rest == "" {
			return env, nil
		}
		line, next, _ := strings.Cut(rest, "\n")
		number := func() int { return strings.Count(text[:len(text)-len(rest)], "\n") + 1 }
		match := assignment.FindStringSubmatch(line)
		switch {
		case line[0] == '#':
		case match == nil:
			// The line is not quoted back, since it may hold a secret.
			return nil, fmt.Errorf("line %d is not NAME=VALUE; fix it, or start it with #", number())
		case len(match[0]) == len(line) || quoted[line[len(match[0])]] == nil:
			env[match[1]] = strings.Trim(comment.ReplaceAllString(match[2]+line[len(match[0]):], ""), " \t")
		default:
			value := rest[len(match[0]):]
			inner := quoted[value[0]].FindStringSubmatch(value)
			if inner == nil {
				return nil, fmt.Errorf("line %d: the value of %s does not end at a closing %c; close the quote", number(), match[1], value[0])
			}
			env[match[1]] = inner[1]
			next = value[len(inner[0]):]
			if value[0] == '"' {
				env[match[1]] = unescape.Replace(inner[1])
			}
		}
		rest = next
	}
}
