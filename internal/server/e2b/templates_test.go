package e2b_test

import (
	"archive/tar"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// build drafts and starts a build, and returns its ID and its final status.
func build(api client, name, spec string) (string, reply) {
	api.t.Helper()
	draft := api.expect(202, "POST /v3/templates", `{"name": "`+name+`", "memoryMB": 256}`)
	id := draft.text("buildID")
	require.Regexp(api.t, `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, id)
	path := "/templates/" + draft.text("templateID") + "/builds/" + id
	api.get(path + "/status").has(`{"status": "waiting", "logEntries": []}`)

	api.expect(202, "POST /v2"+path, spec)
	for {
		time.Sleep(time.Second)
		if status := api.get(path + "/status"); status.text("status") != "building" {
			return id, status
		}
	}
}

func tarOf(t *testing.T, name, content string) string {
	t.Helper()
	var archive strings.Builder
	writer := tar.NewWriter(&archive)
	require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
	_, _ = io.WriteString(writer, content)
	require.NoError(t, writer.Close())
	return archive.String()
}

func TestABuildMakesATemplate(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		const files = "GET /templates/app/files/hash"
		link := api.expect(201, files, "").has(`{"present": false}`).text("url")
		api.anonymous().expect(401, "PUT "+link+"x", "")
		api.anonymous().expect(200, "PUT "+link, tarOf(t, "note", "copied\n"))
		api.expect(201, files, "").has(`{"present": true}`)

		id, status := build(api, "team/app", `{"fromImage": "e2bdev/base", "steps": [
			{"type": "ENV", "args": ["WORDS", "two\nlines"]},
			{"type": "COPY", "args": ["note", "/tmp/note"], "filesHash": "hash"},
			{"type": "RUN", "args": ["echo building; whoami > /tmp/builder", "root"]}
		]}`)
		status.has(`{"status": "ready"}`)

		logs := status.field("logEntries").column("message")
		require.Contains(t, fmt.Sprint(logs), "building")
		page := "/templates/app/builds/" + id + "/status?logsOffset="
		require.Equal(t, logs[1:2], api.get(page+"1&limit=1").field("logEntries").column("message"))
		api.get(fmt.Sprint(page, len(logs))).has(`{"logs": [], "logEntries": []}`)

		box := api.create(`{"templateID": "app"}`)
		api.get(box.path).has(`{"memoryMB": 256}`)
		require.Equal(t, "copied\nroot\ntwo\nlines\n", api.server.Run(box.id, `cat /tmp/note /tmp/builder; echo "$WORDS"`))
	})
}

func TestAFailedBuildNamesItsStep(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		_, status := build(api, "app", `{"fromTemplate": "base", "steps": [
			{"type": "ENV", "args": ["A", "b"]}, {"type": "RUN", "args": ["exit 7"]}
		]}`)
		reason := status.has(`{"status": "error"}`).field("reason").has(`{"step": "2", "logEntries": []}`)
		require.Regexp(t, `^RUN.* 7`, reason.text("message"))
		api.expect(404, "GET /templates/aliases/app", "")
	})
}

func TestVersionsAndTags(t *testing.T) {
	withClient(t, func(t *testing.T, api client) {
		buildVersion := func(name, version string) string {
			id, status := build(api, name, `{"steps": [{"type": "ENV", "args": ["VERSION", "`+version+`"]}]}`)
			status.has(`{"status": "ready"}`)
			return id
		}
		versionOf := func(template string) string {
			return api.server.Run(api.create(`{"templateID": "`+template+`"}`).id, "echo -n $VERSION")
		}

		// To E2B, "latest" is an ordinary tag, and a name alone means "default".
		first := buildVersion("app:latest", "1")
		api.get("/templates/aliases/app").has(`{"templateID": "app", "public": false}`)
		api.expect(404, "POST /v2/sandboxes", `{"templateID": "app"}`)
		second := buildVersion("app", "2")
		require.Equal(t, "2", versionOf("app"))
		require.Equal(t, "1", versionOf("app:latest"))
		require.Equal(t, "1", versionOf("app:"+first))

		api.expect(400, "POST /templates/tags", `{"target": "app", "tags": []}`)
		api.expect(201, "POST /templates/tags", `{"target": "app:latest", "tags": ["stable"]}`).
			has(`{"buildID": "` + first + `", "tags": ["stable"]}`)
		api.expect(400, "DELETE /templates/tags", `{"name": "app", "tags": [""]}`)
		api.expect(204, "DELETE /templates/tags", `{"name": "app", "tags": ["latest"]}`)
		require.Equal(t, []any{"default", "stable"}, api.get("/templates/app/tags").column("tag"))

		require.Equal(t, []any{second, first}, api.get("/templates/app/builds").column("buildID"))
		require.Equal(t, []any{first}, api.get("/templates/app/builds?tags=stable").column("buildID"))
		require.Empty(t, api.get("/templates/app/builds?statuses=error").list())
		api.get("/v2/templates/app").has(`{"buildID": "` + second + `", "buildCount": 2, "isDefault": false}`)
		api.get("/v2/templates/code-interpreter-v1").has(`{"templateID": "code", "isDefault": true}`)

		buildVersion("zoo", "3")
		require.Equal(t, []any{"app", "zoo"}, api.get("/templates").column("templateID"))
		next := url.QueryEscape(api.get("/v2/templates?limit=1").header.Get("X-Next-Token"))
		require.Equal(t, []any{"zoo"}, api.get("/v2/templates?nextToken="+next).column("templateID"))

		api.expect(204, "DELETE /templates/zoo", "")
		api.expect(404, "GET /v2/templates/zoo", "")
	})
}
