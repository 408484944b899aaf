package sandbox

import (
	"cmp"
	"slices"
	"strings"
)

// Languages lists the languages whose cells need no Jupyter kernel. The first is the default.
var Languages = []string{"python", "javascript", "typescript", "sql", "bash"}

var languageAliases = map[string]string{
	"py":     "python",
	"js":     "javascript",
	"node":   "javascript",
	"ts":     "typescript",
	"sh":     "bash",
	"shell":  "bash",
	"duckdb": "sql",
}

// IsLanguage reports whether a name is among Languages.
func IsLanguage(name string) bool { return slices.Contains(Languages, name) }

// ParseLanguage returns the full name of a language. A name that is not known is taken for that of a Jupyter kernel.
func ParseLanguage(name string) (string, error) {
	name = strings.ToLower(name)
	return cmp.Or(languageAliases[name], name), ValidateName("language", name)
}

// NormalizeScript removes the byte order mark and the CRLF line endings that a Windows editor gives a script.
// Line endings are converted only if every line has CRLF, so a deliberate CR is left alone.
func NormalizeScript(script string) string {
	script = strings.TrimPrefix(script, "\ufeff")
	if strings.Count(script, "\r\n") == strings.Count(script, "\n") {
		return strings.ReplaceAll(script, "\r\n", "\n")
	}
	return script
}
