package sandbox

import (
	"cmp"
	"slices"
	"strings"
)

// Languages are those that need no Jupyter kernel. The first is the default.
var Languages = []string{"python", "javascript", "typescript", "sql", "bash"}

var shortNames = map[string]string{"py": "python", "js": "javascript", "node": "javascript", "ts": "typescript", "sh": "bash", "shell": "bash", "duckdb": "sql"}

// IsLanguage reports whether a name is among Languages.
func IsLanguage(name string) bool { return slices.Contains(Languages, name) }

// ParseLanguage returns the full name of a language. One that is not known is taken for a Jupyter kernel's.
func ParseLanguage(name string) (string, error) {
	name = strings.ToLower(name)
	return cmp.Or(shortNames[name], name), ValidateName("language", name)
}

// NormalizeScript undoes what a Windows editor does to a script. Only one whose
// every line ends in CRLF is converted, so a deliberate CR passes verbatim.
func NormalizeScript(script string) string {
	script = strings.TrimPrefix(script, "\ufeff")
	if strings.Count(script, "\r\n") == strings.Count(script, "\n") {
		return strings.ReplaceAll(script, "\r\n", "\n")
	}
	return script
}
