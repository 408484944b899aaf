package dockerfile

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChmodIsOctalOrSymbolic(t *testing.T) {
	const file, dir = syscall.S_IFREG, syscall.S_IFDIR
	for _, c := range []struct {
		text         string
		before, want uint32
	}{
		{"", file | 0o4711, file | 0o4711},
		{"2750", dir | 0o777, dir | 0o2750},
		{"+x", file | 0o644, file | 0o755},
		{"go-w", file | 0o4777, file | 0o4755},
		{"u=rwX,go=rX", file | 0o600, file | 0o644},
		{"u=rwX,go=rX", file | 0o700, file | 0o755},
		{"u=rwX,go=rX", dir | 0o600, dir | 0o755},
		{"u+s", file | 0o755, file | 0o4755},
		{"g=u", file | 0o640, file | 0o660},
	} {
		chmod, err := ParseChmod(c.text)
		require.NoError(t, err, c.text)
		require.Equal(t, c.want, chmod(c.before), "%s of %o", c.text, c.before)
	}
}

func TestABadOptionIsRefusedBeforeAnyStepRuns(t *testing.T) {
	for instruction, want := range map[string]string{
		"COPY --chmod=rwx a /":                    "--chmod=rwx is not a mode",
		"ADD --chmod=99999 a /":                   "--chmod=99999 is not a mode",
		"ADD git@mock.test:o/r.git /":             "other than HTTP or HTTPS",
		"ADD https://mock.test/r.git?unknown=1 /": "URL cannot be read",
		"RUN --mount=type=ssh true":               "--mount=type=ssh is not supported",
	} {
		_, err := Parse("FROM base\n"+instruction, nil)
		require.ErrorContains(t, err, "line 2, ", instruction)
		require.ErrorContains(t, err, want)
	}
}

func TestImagesIncludeThoseOfMounts(t *testing.T) {
	parsed, err := Parse("FROM a AS own\nFROM b\nCOPY x /\nRUN --mount=from=c,dst=/c --mount=from=own,dst=/o true", nil)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c"}, parsed.Images())
}
