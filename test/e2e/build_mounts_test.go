package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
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

func TestABindMountShowsFilesWithoutAddingThem(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	u.write("lock", "first\n")
	u.write("src/code", "code\n")
	u.write("Dockerfile", `FROM tiny AS made
COPY --chown=7:8 src /made
FROM tiny
WORKDIR /app
RUN echo hidden >lock
RUN --mount=type=bind,source=lock,target=lock --mount=source=lock,target=/new/deep/lock \
    cat lock /new/deep/lock >/log && ! (echo >lock) && cat /proc/sys/kernel/random/uuid >/id
RUN --mount=target=. echo * >>/log && ! (echo >x)
RUN --mount=from=made,source=/made,target=/m,rw echo $(ls -n /m/code) >/owner && echo >/m/discarded
RUN --mount=type=cache,from=made,source=/made,target=/c echo more >>/c/code
RUN --mount=type=cache,from=made,source=/made,target=/c cat /c/code >>/log
`)
	built := func(script string) string {
		u.build("app")
		return u.ok("run", "--template", "app", "--", "sh", "-c", script)
	}
	require.Regexp(t, `^first\nfirst\n.*Dockerfile lock src.*\ncode\nmore\nhidden\n-rw-r--r-- 1 7 8 .*\n`+
		`/new\* /m\* /c\* /.p\* /app/lock$`, built("cat /log lock /owner; echo /new* /m* /c* /.p* /app/*"))

	id := built("cat /id")
	u.write("unrelated", "")
	require.Equal(t, id, built("cat /id"))
	u.write("lock", "second\n")
	require.NotEqual(t, id, built("cat /id"))
}

func TestASecretMountHasThePlaceholder(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	value := rand.Text()
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Header.Get("Authorization") == "Bearer "+value)
	})
	cli(t, u.Server, value, "secret", "set", "NPM_TOKEN", "--scope", host)
	u.write("Dockerfile", `FROM base AS get
RUN --mount=type=secret,id=npm-token,uid=1000,mode=0440 --mount=type=secret,id=npm-token,env=OTHER \
    --mount=type=secret,id=absent \
    stat -c '%n %u %a' /run/secrets/* >/tmp/log && cat /run/secrets/npm-token >/tmp/leaked && \
    for t in $(cat /run/secrets/npm-token) $OTHER; \
    do curl -sS -H "Authorization: Bearer $t" https://`+host+`; done >>/tmp/log
RUN echo /run/secret* "[$OTHER]" >>/tmp/log
FROM tiny
COPY --from=get /tmp/log /tmp/leaked /
`)
	u.build("app", "--secret", "NPM_TOKEN")
	require.Equal(t, "/run/secrets/npm-token 1000 440\ntrue\ntrue\n/run/secret* []",
		u.ok("run", "--template", "app", "--", "cat", "/log"))
	require.NotContains(t, u.ok("run", "--template", "app", "--", "cat", "/leaked"), value)
}
