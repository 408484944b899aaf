package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// tinyDockerfile builds an image that, like Alpine, has a shell other than bash and little else. Images based on it are
// quick to write.
const tinyDockerfile = `FROM base AS gather
RUN mkdir -p /tmp/tiny/bin /tmp/tiny/tmp && chmod 1777 /tmp/tiny/tmp && cd /bin \
 && cp dash /tmp/tiny/bin/sh && cp cat id ls sleep /tmp/tiny/bin \
 && cp --parents $(ldd dash cat id ls sleep | grep -o '/lib[^ ]*' | sort -u) /tmp/tiny
FROM scratch
COPY --from=gather /tmp/tiny /
`

func (u user) write(name, content string) { writeLocal(u.t, filepath.Join(u.Dir, name), content) }

func (u user) build(args ...string) (ref, log string) {
	u.t.Helper()
	result := u.CLI(append([]string{"template", "build"}, args...)...)
	require.Zero(u.t, result.Status, result.Stderr)
	return strings.TrimSpace(result.Stdout), result.Stderr
}

func newUserWithTiny(t *testing.T) user {
	t.Helper()
	u := newUser(t)
	u.write("tiny/Dockerfile", tinyDockerfile)
	u.build("tiny", "tiny")
	return u
}

// editorVariants returns a text in the forms that editors save: with CRLF line endings, with a BOM, and in UTF-16.
func editorVariants(text string) []string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16 := []byte{0xff, 0xfe}
	for _, r := range crlf {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	return []string{crlf, "\ufeff" + text, "\ufeff" + strings.TrimSpace(crlf), string(utf16)}
}

func TestDockerfilesBuild(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	const dockerfile = `ARG BASE=tiny
FROM $BASE AS maker
ARG WORD=default
RUN echo "$WORD 語" \
    >/made
RUN <<END
echo second >>/made
END
FROM tiny
ENV GREETING="hello there"
WORKDIR /app
COPY --from=maker /made .
COPY --chown=7:8 src/ src/
USER 7
`
	const inspect = "cat made src/kept; ls src; echo $GREETING $PWD $(id -u); ls -n src/kept"
	u.write("app/Dockerfile", dockerfile)
	u.write("app/.dockerignore", "\ufeff# not these\r\n**/*.log\r\n!src/wanted.log\r\n")
	for _, name := range []string{"kept", "noise.log", "wanted.log"} {
		u.write("app/src/"+name, name+"\n")
	}
	first, _ := u.build("app", "app")
	box := createOn(t, u.Client, paddock.CreateRequest{Template: "app"})
	require.Contains(t, sh(t, box, inspect),
		"default 語\nsecond\nkept\nkept\nwanted.log\nhello there /app 7\n-rw-r--r-- 1 7 8 ")
	require.Equal(t, "1", eval(t, box, "bash", "k=1")+eval(t, box, "bash", "echo $k"),
		"a template with no bash has its sh")

	sloppy := strings.NewReplacer(
		"FROM", "\n# a remark\n  from",
		"RUN", "run",
		"COPY", "Copy",
		" AS ", " as ",
		"\\\n", "\\  \n# within\n",
	).Replace(dockerfile)
	for _, text := range append(editorVariants(dockerfile), sloppy) {
		u.write("app/Dockerfile", text)
		again, _ := u.build("app", "app")
		require.Equal(t, first, again, text)
	}

	second, log := u.build("app:other", "app", "--build-arg", "WORD=given")
	require.NotEqual(t, first, second, log)
	for ref, word := range map[string]string{"app": "default", "app:other": "given", second: "given"} {
		require.Contains(t, u.ok("run", "--template", ref, "--", "cat", "made"), word)
	}

	// A sandbox keeps working after its template is deleted.
	require.NoError(t, errOf(box.Pause(t.Context())))
	u.ok("template", "rm", "app")
	require.NoError(t, errOf(shared.Client.CollectStorage(t.Context())))
	require.Contains(t, sh(t, box, inspect), "default 語")
	requireCode(t, "template_not_found", errOf(u.Client.Template(t.Context(), "app")))
}

func TestStepsAreCachedAndRunUnderRules(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	host := serve(hello)
	const steps = "FROM tiny\nRUN cat /proc/sys/kernel/random/uuid >/first\nCOPY input /\n" +
		"RUN cat /proc/sys/kernel/random/uuid >/second; echo streamed\n"
	u.write("Dockerfile", steps)
	built := func(input string, flags ...string) []string {
		u.write("input", input)
		u.build(append([]string{"app"}, flags...)...)
		return strings.Fields(u.ok("run", "--template", "app", "--", "cat", "/first", "/second"))
	}
	first := built("a")
	second := built("b")
	third := built("b", "--no-cache")
	require.Equal(t, first[0], second[0])
	require.NotEqual(t, first[1], second[1])
	require.NotEqual(t, second[0], third[0])
	builds, err := u.Client.ListBuilds(t.Context())
	require.NoError(t, err)
	require.Contains(t, u.ok("template", "logs", builds[1].ID), "\nstreamed\n")

	u.write("Dockerfile",
		"FROM base AS get\nRUN curl -fsS https://"+host+" -o /tmp/got\nFROM tiny\nCOPY --from=get /tmp/got /\n")
	refused := u.CLI("template", "build", "app")
	require.Equal(t, 1, refused.Status)
	require.Contains(t, refused.Stderr, "paddock: line 2, RUN")
	require.Contains(t, refused.Stderr, "--allow")
	u.build("app", "--allow", host)
	require.Equal(t, "hello", strings.TrimSpace(u.ok("run", "--template", "app", "--", "cat", "/got")))

	for instruction, named := range map[string]string{
		"ONBUILD RUN x":          "ONBUILD",
		"RUN --mount=type=ssh x": "ssh",
		"FETCH x":                "FETCH",
		"COPY absent /":          "absent",
	} {
		u.write("Dockerfile", "FROM tiny\n\n"+instruction+"\n")
		result := u.CLI("template", "build", "app")
		require.Equal(t, 1, result.Status)
		require.Regexp(t, "paddock: .*line 3.*"+named, result.Stderr)
	}
}

func TestCopyAndAddPlaceFilesAsDockerDoes(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	target := serve(hello)
	host := serve(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://"+target, http.StatusFound)
	})
	for name, content := range map[string]string{
		"a.txt":     "",
		"b.txt":     "",
		"c.md":      "",
		"dir/sub/d": "",
		"pack.tar":  string(harness.Tar(t, harness.File("in/e", ""))),
	} {
		u.write(name, content)
	}
	u.write("Dockerfile", `FROM tiny
COPY --chown=7:8 --chmod=600 *.txt /out/
COPY dir /out/flat
COPY c.md /out/renamed
COPY pack.tar /out/
ADD pack.tar /out/
ADD https://`+host+`/page /out/
RUN --mount=type=cache,target=/out/cache echo >/out/cache/left-out
`)
	u.fails(1, "--allow '"+host+"'", "template", "build", "app")
	u.fails(1, "--allow '"+target+"'", "template", "build", "app", "--allow", host)
	u.build("app", "--allow", host, "--allow", target)
	box := createOn(t, u.Client, paddock.CreateRequest{Template: "app"})
	require.Equal(t, "a.txt b.txt flat in pack.tar page renamed flat/sub/d in/e cache/* hello",
		sh(t, box, `cd /out; echo * flat/*/* in/* cache/* $(cat page)`))
	require.Regexp(t, `^-rw------- 1 7 8 `, sh(t, box, "ls -ln /out/a.txt"))
	require.NotEmpty(t, events(t, u.Client, "", "net.refusal"))

	u.write("Dockerfile", "FROM tiny\nADD --checksum=sha256:"+strings.Repeat("0", 64)+" https://"+target+"/page /\n")
	u.fails(1, "the download's checksum is", "template", "build", "app", "--allow", target)
	me, err := u.Client.Me(t.Context())
	require.NoError(t, err)
	require.NoError(t,
		errOf(shared.Client.UpdateTeam(t.Context(), me.Team.ID, paddock.TeamChange{Ceiling: []string{"pypi"}})))
	u.fails(1, "beyond the ceiling", "template", "build", "app", "--image", host+"/app")
}

func TestATemplateFromASandboxWithAStartCommand(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	box := createOn(t, u.Client, paddock.CreateRequest{Template: "tiny", Env: map[string]string{"PRIVATE": "x"}})
	sh(t, box, "echo prepared >/note")
	u.build("served", "--sandbox", box.ID, "--start", "sleep 0.3; echo $$ >/tmp/up; exec sleep 9999", "--ready",
		"test -s /tmp/up")
	made := createOn(t, u.Client, paddock.CreateRequest{Template: "served"})
	require.Equal(t, "prepared\n"+made.ID, sh(t, made, "kill -0 $(cat /tmp/up) && cat /note /etc/hostname; echo $PRIVATE"))

	failed := u.CLI("template", "build", "broken", "--image", "tiny", "--start", "echo no luck >&2; exit 3", "--ready",
		"test -e /never")
	require.Equal(t, 1, failed.Status)
	require.Contains(t, failed.Stderr, "no luck")
}

func TestATemplateKeepsEverythingFromItsBase(t *testing.T) {
	t.Parallel()
	const inspect = `sudo find /usr/bin /usr/sbin /home -not -type d -printf '%m %U %G %y %s %p %l\n'
		stat -c '%a %U %G %n' /tmp /var/tmp /var/mail /home/user /root`
	base := createOn(t, shared.Client, paddock.CreateRequest{})
	derived := newCodeBox(t)
	require.Subset(t, strings.Split(sh(t, derived, inspect), "\n"), strings.Split(sh(t, base, inspect), "\n"))
	sh(t, base, "touch /tmp/f")
	require.Equal(t, []string{"added /tmp/f"}, changes(t, base, paddock.ChangesRequest{}))
}
