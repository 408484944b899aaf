package harness

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tsx returns the path of the loader that lets Node run TypeScript.
func Tsx() string {
	return filepath.Join(Root(), "tools", "node", "node_modules", "tsx", "dist", "loader.mjs")
}

// RequireNodeTestsPassed checks a report of Node's spec reporter: there were tests, and none was skipped or failed.
func RequireNodeTestsPassed(t *testing.T, report string) {
	t.Helper()
	count := regexp.MustCompile(`(?m)^\S+ tests ([1-9]\d*)$`).FindStringSubmatch(report)
	require.NotNil(t, count, "no test has run")
	require.Contains(t, report, fmt.Sprintf(" pass %s\n", count[1]))
}
