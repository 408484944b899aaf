package patches

import (
	"go/parser"
	"go/token"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../../.."

func TestEveryAnchorOccursOnce(t *testing.T) {
	assert.NoError(t, passGuardToRunners.apply(root, map[string]string{}, ""))
	for guard, patches := range byGuard {
		for _, p := range patches {
			assert.NoError(t, p.apply(root, map[string]string{}, guard), "update the entry %q in table.go", guard)
		}
	}
}

// Type-checking the patched files would need a build, so it is left to test/guards.
func TestPatchedFilesParse(t *testing.T) {
	files, err := Apply(root)
	require.NoError(t, err)
	for name, source := range files {
		_, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		require.NoError(t, err)
		if name != switchFile {
			require.Contains(t, source, switchImport, name)
		}
	}
}
