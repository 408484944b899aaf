package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMountExistsForItsOwnStepOnly(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	u.write("app/copied", "copied\n")
	const steps = `FROM tiny AS first
COPY copied /app/t/
COPY copied /app/m/
RUN echo >/app/t/before
RUN --mount=type=cache,target=/app/t --mount=type=tmpfs,target=/app/m --mount=type=tmpfs,target=/new/deep \
    echo mounted: $(ls /app/t) $(ls /app/m) >/log; echo >/app/t/cached; echo >/app/m/scratch; echo >/new/deep/scratch
RUN echo between: $(ls /app/t) $(ls /app/m) >>/log; echo >/app/t/after; echo >/app/m/after
WORKDIR /app
RUN --mount=type=cache,target=t --mount=type=tmpfs,target=m echo again: $(ls t) $(ls m) >>/log
RUN --mount=type=cache,id=/app/t,target=/other,readonly echo by-id: $(ls /other) >>/log; ! (echo >/other/x)
USER 7
RUN --mount=type=cache,target=/app/own --mount=type=tmpfs,target=/app/own/inner echo >own/f && echo >own/inner/f
FROM first
COPY --from=first / /whole
`
	const inspect = `cat /log; for root in / /whole/; do cd $root; echo app/* app/*/* new* other* .p*; done`
	const files = "app/m app/t app/m/after app/m/copied app/t/after app/t/before app/t/copied new* other* .p*"
	want := strings.Join([]string{
		"mounted:", "between: before copied copied", "again: cached", "by-id: cached", files, files,
	}, "\n")
	// The second build takes the first steps from the cache, and runs the rest on their snapshot.
	for _, dockerfile := range []string{steps, strings.Replace(steps, "echo again", "echo  again", 1)} {
		u.write("app/Dockerfile", dockerfile)
		u.build("app", "app")
		require.Equal(t, want, u.ok("run", "--template", "app", "--", "sh", "-c", inspect))
	}
}

// The cache must not confuse a step that has a mount with the same step without a mount. Version 0.1.0 ran every step
// without mounts.
func TestAStepIsCachedByItsMountsToo(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	for _, c := range []struct{ flags, want string }{
		{"", "/tmp/f"}, {"--mount=type=tmpfs,target=/tmp", "/tmp/*"}, {"", "/tmp/f"},
	} {
		u.write("Dockerfile", "FROM tiny\nRUN "+c.flags+" echo >/tmp/f\nRUN echo /tmp/* >/seen\n")
		u.build("app")
		require.Equal(t, c.want, u.ok("run", "--template", "app", "--", "cat", "/seen"))
	}
}
