package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

type toolArgs map[string]any

func toolCall(name string, args toolArgs) paddock.ToolCall {
	encoded, _ := json.Marshal(args) //nolint:errchkjson // the tests give plain values
	return paddock.ToolCall{Name: name, Arguments: encoded}
}

// toolUser calls a sandbox's tools, as a model would.
type toolUser struct {
	*testing.T

	box *paddock.Sandbox
}

func (m toolUser) use(name string, args toolArgs, isError bool) *paddock.ToolResult {
	m.Helper()
	result, err := m.box.CallTool(m.Context(), toolCall(name, args))
	require.NoError(m, err)
	require.Equal(m, isError, result.IsError, result.Content[0].Text)
	return result
}

func (m toolUser) ok(name string, args toolArgs) string {
	m.Helper()
	return m.use(name, args, false).Content[0].Text
}

func (m toolUser) fails(name string, args toolArgs) string {
	m.Helper()
	return m.use(name, args, true).Content[0].Text
}

// submatch returns the first group of a pattern's match in a text.
func (m toolUser) submatch(pattern, text string) string {
	m.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	require.NotNil(m, match, "%s is not in: %.2000s", pattern, text)
	return match[1]
}

func TestToolsAreDescribed(t *testing.T) {
	t.Parallel()
	tools, err := shared.Client.ListTools(t.Context())
	require.NoError(t, err)
	var names, readOnly []string
	for _, tool := range tools {
		names = append(names, tool.Name)
		if tool.ReadOnly {
			readOnly = append(readOnly, tool.Name)
		}
		require.Len(t, tool.InputSchema, 3)
		require.Equal(t, "object", tool.InputSchema["type"])
		properties, _ := tool.InputSchema["properties"].(map[string]any)
		require.Contains(t, properties, "sandbox")
		require.Subset(t, properties, tool.InputSchema["required"])
		for _, property := range properties {
			require.Subset(t, []string{"type", "description", "enum", "items"}, property)
			require.Subset(t, property, []string{"type", "description"})
		}
	}
	require.Equal(t, "run_code run_command read_output read_file write_file edit_file list_files list_changes "+
		"list_steps undo snapshot rewind fork expose_port", strings.Join(names, " "))
	require.Equal(t, "read_output read_file list_files list_changes list_steps", strings.Join(readOnly, " "))
}

func TestToolsRunCode(t *testing.T) {
	t.Parallel()
	m := toolUser{t, newCodeBox(t)}
	require.Equal(t, "made\n|a|b|\n|-|-|\n|9007199254740993|x\\|y|\n|2|語|\n", m.ok("run_code", toolArgs{
		"code": "import pandas as pd\ndf = pd.DataFrame({'a': [2**53 + 1, 2], 'b': ['x|y', '語']})\nprint('made')\ndf",
	}))
	require.Contains(t, m.ok("run_code", toolArgs{"code": "pd.DataFrame({'n': range(70)})"}),
		"|49|\n[The first 50 of 70 rows.")

	chart := m.use("run_code", toolArgs{"code": "df.plot().figure.savefig('chart.png')"}, false)
	for _, result := range []*paddock.ToolResult{chart, m.use("read_file", toolArgs{"path": "chart.png"}, false)} {
		require.Len(t, result.Content, 2)
		require.Equal(t, "image/png", result.Content[1].MIMEType)
		picture, err := png.Decode(bytes.NewReader(result.Content[1].Data))
		require.NoError(t, err)
		require.Contains(t, result.Content[0].Text,
			fmt.Sprintf("PNG, %d by %d pixels", picture.Bounds().Dx(), picture.Bounds().Dy()))
	}
	many := m.use("run_code", toolArgs{
		"code": "from IPython.display import *\nfor _ in range(9): display(Image('chart.png'))\n" +
			"display({'image/png': 'bm8='}, raw=True)",
	}, false)
	require.Len(t, many.Content, 9)
	require.Contains(t, many.Content[0].Text, "left out. One result holds 8 images")
	require.Contains(t, many.Content[0].Text, "left out. It is not a PNG")
	sh(t, m.box, "head -c 2000 chart.png > half.png")
	require.Contains(t, m.fails("read_file", toolArgs{"path": "half.png"}), "damaged")

	require.Contains(t, m.fails("run_code", toolArgs{"code": "print('before'); 1 / 0"}), "before\nTraceback")
	require.Contains(t, m.fails("run_code", toolArgs{"code": "import time; time.sleep(600)", "timeout": 1}),
		"timeout of 1s\n[Give a longer timeout")
	require.Equal(t, "2\n", m.ok("run_code", toolArgs{"code": "len(df)"}))
	require.Equal(t, "42\n", m.ok("run_code", toolArgs{"code": "echo $((6 * 7))", "language": "bash"}))

	text := m.ok("run_code", toolArgs{"code": "print('a' + '語' * 30000)"})
	require.Equal(t, "a"+strings.Repeat("語", 30000), m.readFullOutput(text))
	require.Contains(t, m.fails("run_code", toolArgs{"code": "import os; os._exit(3)"}), "with no earlier state")
}

// readFullOutput follows the directions in a truncated output, and returns the whole output. The output must not
// contain a newline except at its end.
func (m toolUser) readFullOutput(text string) string {
	m.Helper()
	require.Less(m, len(text), 17_000)
	require.NotContains(m, text, "\ufffd")
	all, _, _ := strings.Cut(text, "\n")
	id := m.submatch(`are cut here. Read them with read_output\(id="(\w+)"`, text)
	for strings.Contains(text, "offset=") {
		text = m.ok("read_output", toolArgs{"id": id, "offset": m.submatch(`offset=(\d+)`, text)})
		part, _, _ := strings.Cut(text, "\n")
		all += part
	}
	return all
}

func TestToolsRunCommands(t *testing.T) {
	t.Parallel()
	allowed := serve(hello)
	denied := serve(hello)
	m := toolUser{t, newBoxAllowing(t, allowed)}
	command := func(script string) toolArgs { return toolArgs{"command": script} }
	require.Equal(t, "/tmp\n[stderr]\nbad\n[Exit code 3.]",
		m.fails("run_command", toolArgs{"command": "pwd; echo bad >&2; exit 3", "cwd": "/tmp"}))
	require.Equal(t, "100%\nred \ufffd\n[Exit code 0.]",
		m.ok("run_command", command(`printf '1%%\r100%%\r\n\033[31mred\033[0m \377'`)))
	require.Contains(t, m.fails("run_command", toolArgs{"command": "sleep 600", "timeout": 1}), "timeout of 1s")

	text := m.ok("run_command", command(`printf a; yes 語 | head -30000 | tr -d '\n'; printf z; seq 20000 >&2`))
	require.Equal(t, "a"+strings.Repeat("語", 30000)+"z", m.readFullOutput(text))
	require.Contains(t, text, "語z\n[stderr]\n1\n2\n")
	require.Contains(t, text, "19999\n20000\n[Exit code 0.]")
	last := toolArgs{"id": m.submatch(`id="(\w+)"`, text), "stream": "stderr", "offset": 108888}
	require.Equal(t, "20000\n[Bytes 108888 to 108894 of 108894.]\n[Exit code 0.]", m.ok("read_output", last))
	last["offset"] = 108895
	require.Contains(t, m.fails("read_output", last), "past the end")
	require.Regexp(t, `(?s)^\[This is the end of 70000004 bytes.*end\n\[Exit code 0.\]$`,
		m.ok("run_command", command("dd if=/dev/zero bs=1000000 count=70 status=none; echo end")))

	id := m.submatch(`Running.*id="(\w+)"`, m.ok("run_command", toolArgs{
		"command":    "until [ -e go ]; do sleep 0.02; done; echo done; exit 4",
		"background": true,
	}))
	require.Contains(t, m.ok("read_output", toolArgs{"id": id}), "[Running")
	m.ok("write_file", toolArgs{"path": "go", "content": ""})
	require.Equal(t, "done\n[Exit code 4.]", m.ok("read_output", toolArgs{"id": id, "wait": 600}))

	// The pipe hides curl's failure, but the result still reports the refusal.
	text = m.ok("run_command", command("curl -s https://"+allowed+"; curl -fs https://"+denied+" | cat"))
	require.Regexp(t, `(?s)^hello\n.*the gateway refused .*`+denied+`.*You cannot change`, text)
	require.Equal(t, "[Exit code 0.]", m.ok("run_command", command("true")))

	require.Contains(t, m.ok("expose_port", toolArgs{"port": 8000}), "Nothing listens")
	m.ok("run_command", toolArgs{
		"command":    `python3 -c "import socket, time; s = socket.create_server(('127.0.0.1', 8000)); time.sleep(600)"`,
		"background": true,
	})
	sh(t, m.box, "until (: </dev/tcp/127.0.0.1/8000); do sleep 0.1; done")
	require.NotContains(t, m.ok("expose_port", toolArgs{"port": 8000}), "Nothing listens")
	require.Contains(t, m.fails("expose_port", toolArgs{"port": 8000, "public": true}), `no argument "public"`)
	ports, err := m.box.ListPorts(t.Context())
	require.NoError(t, err)
	require.False(t, ports[0].Public)
	require.Contains(t, m.ok("expose_port", toolArgs{"port": 8000}), ports[0].URL+"\n")
}

func TestToolsReadAndChangeFiles(t *testing.T) {
	t.Parallel()
	m := toolUser{t, newBox(t)}
	require.Equal(t, "Wrote 8 bytes to /home/user/p/語.txt.",
		m.ok("write_file", toolArgs{"path": "p/語.txt", "content": "one\ntwo\n"}))
	require.Equal(t, "one\ntwo\n", m.ok("read_file", toolArgs{"path": "~/p/語.txt"}))
	require.Equal(t, "/home/user/p/語.txt (8 B)\n", m.ok("list_files", toolArgs{"path": "p"}))
	require.Contains(t, m.ok("list_changes", toolArgs{"diffs": true}), "A /home/user/p/語.txt (8 B)\n--- /dev/null")

	sh(t, m.box, `printf '\357\273\277a\r\ncaf\351\r\nb\r\nc\r\n' > dos; chmod 750 dos; ln -s dos link; `+
		`seq 20000 > long; (printf a; yes 語 | head -30000 | tr -d '\n') > line`)
	require.Equal(t, "Edited link at line 3.",
		m.ok("edit_file", toolArgs{"path": "link", "old_text": "b\nc", "new_text": "x\ny\nz"}))
	content, err := m.box.Files.Read(t.Context(), "dos")
	require.NoError(t, err)
	require.Equal(t, "\ufeffa\r\ncaf\xe9\r\nx\r\ny\r\nz\r\n", string(content))
	require.Equal(t, "750 dos", sh(t, m.box, "echo $(stat -c %a dos) $(readlink link)"))

	m.ok("write_file", toolArgs{"file_path": "a.json", "content": toolArgs{"a": "<b>"}})
	require.Equal(t, "{\n  \"a\": \"<b>\"\n}\n", m.ok("read_file", toolArgs{"path": "a.json"}))

	// Models make several calls at once.
	var edits sync.WaitGroup
	for i := range 6 {
		edits.Go(func() {
			_, err := m.box.CallTool(t.Context(),
				toolCall("edit_file", toolArgs{"path": "long", "old_text": fmt.Sprint(19990 + i), "new_text": "edited"}))
			assert.NoError(t, err)
		})
	}
	edits.Wait()
	require.Equal(t, "6", sh(t, m.box, "grep -c edited long"))

	require.Equal(t, "5\n6\n[Lines 5 to 6, of a file of 106 KiB. Go on with start_line=7.]",
		m.ok("read_file", toolArgs{"path": "long", "start_line": 5, "end_line": 6}))
	for file, next := range map[string]string{"long": "start_line", "line": "offset"} {
		all := ""
		args := toolArgs{"path": file}
		for more := true; more; {
			part, note, _ := strings.Cut(m.ok("read_file", args), "\n[")
			all += part
			more = strings.Contains(note, "Go on")
			if more {
				args[next] = m.submatch(next+`=(\d+)`, note)
				if file == "long" {
					all += "\n"
				}
			}
		}
		require.Equal(t, sh(t, m.box, "cat "+file), all)
	}
	require.Contains(t, m.ok("list_files", toolArgs{"path": "/usr", "depth": 3}), "[There are more.")
}

func TestToolsExplainMistakes(t *testing.T) {
	t.Parallel()
	m := toolUser{t, newBox(t)}
	sh(t, m.box, "printf 'a\\na\\n' > two; mkfifo pipe; truncate -s 9M big")
	for _, c := range []struct{ tool, args, want string }{
		{"browse", `{}`, "Use one of: run_code,"},
		{"run_code", ``, "code is missing"},
		{"run_code", `{"code": "1"`, "not a JSON object"},
		{"run_code", `[]`, "not a JSON object"},
		{"run_code", `{"code": 1}`, "Give a string"},
		{"run_code", `{"code": "1", "language": "cobol"}`, "Give one of: python,"},
		{"run_code", `{"code": "\u0000"}`, "NUL"},
		{"run_code", `{"code": "SELECT 1", "language": "sql"}`, "duckdb"},
		{"run_command", `{"command": " "}`, "is empty"},
		{"run_command", `{"command": "true", "timeout": -1}`, "from 0 to 3600"},
		{"run_command", `{"command": "true", "timeout": 1e30}`, "from 0 to 3600"},
		{"run_command", `{"command": "true", "cwd": "/nowhere"}`, "/nowhere"},
		{"run_command", `{"command": "true", "allow": ["*"]}`, `no argument "allow"`},
		{"read_output", `{"id": "../x"}`, "not the ID"},
		{"read_output", `{"id": "cm2aaaaaaaaaaaaaaaaa"}`, "run it again"},
		{"read_output", `{"id": "ce2aaaaaaaaaaaaaaaaa"}`, "run it again"},
		{"read_file", `{"path": "nowhere"}`, "list_files"},
		{"read_file", `{"path": ""}`, "is empty"},
		{"read_file", `{"path": "/tmp"}`, "list_files"},
		{"read_file", `{"path": "pipe"}`, "use a command"},
		{"read_file", `{"path": "/bin/ls"}`, "not text"},
		{"read_file", `{"path": "two", "start_line": 3}`, "only 2 lines"},
		{"read_file", `{"path": "two", "offset": 4}`, "past the end"},
		{"write_file", `{"path": "/etc/x", "content": ""}`, "sudo"},
		{"edit_file", `{"path": "two", "old_text": "a", "new_text": "b"}`, "occurs 2 times"},
		{"edit_file", `{"path": "big", "old_text": "a", "new_text": "b"}`, "over the limit"},
		{"snapshot", `{"name": "a b"}`, "cannot name"},
		{"rewind", `{"snapshot": "\u0000"}`, "Take one"},
		{"fork", `{"count": 9}`, "from 0 to 8"},
		{"expose_port", `{"port": 65536}`, "from 0 to 65535"},
	} {
		result, err := m.box.CallTool(t.Context(), paddock.ToolCall{Name: c.tool, Arguments: json.RawMessage(c.args)})
		require.NoError(t, err, c)
		assert.True(t, result.IsError, c)
		assert.Contains(t, result.Content[0].Text, c.want, c)
		assert.NotContains(t, result.Content[0].Text, "`paddock ", c)
	}
	require.Equal(t, "[Exit code 0.]",
		m.ok("run_command", toolArgs{"command": "true", "cwd": nil, "timeout": 30.0, "background": "false", "sandbox": ""}))
}

func TestToolsReachOnlyTheSandboxAndItsForks(t *testing.T) {
	t.Parallel()
	team := newTeam(t)
	m := toolUser{t, createOn(t, team, paddock.CreateRequest{})}
	set := func(box, text string) { m.ok("write_file", toolArgs{"path": "f", "content": text, "sandbox": box}) }
	get := func(box string) string { return m.ok("read_file", toolArgs{"path": "f", "sandbox": box}) }
	set("", "first")
	m.ok("snapshot", toolArgs{"name": "start"})
	require.Contains(t, m.fails("snapshot", toolArgs{"name": "start"}), "already")
	child := m.use("fork", nil, false).Forks[0]
	set(child, "child's")
	grandchild := m.use("fork", toolArgs{"sandbox": child}, false).Forks[0]
	require.Equal(t, []string{"first", "child's"}, []string{get(""), get(grandchild)})
	require.Contains(t, m.fails("fork", toolArgs{"count": 7}), "8 forks at a time")

	m.ok("snapshot", toolArgs{"name": "best", "sandbox": child})
	undo := m.submatch(`rewind to "(\w+)"`, m.ok("rewind", toolArgs{"snapshot": "best"}))
	require.Contains(t, m.ok("list_changes", toolArgs{"since": "start", "diffs": true}), "-first\n")
	m.ok("fork", toolArgs{"discard": []string{child}})
	require.Equal(t, []string{"child's", "child's"}, []string{get(""), get(grandchild)})
	m.ok("rewind", toolArgs{"snapshot": undo})
	require.Equal(t, "first", get(""))

	// This sandbox is a descendant in the same lineage, but has network rules that the model was not given.
	mine := snapshot(t, m.box, paddock.SnapshotRequest{FilesOnly: true})
	relative := createOn(t, team, paddock.CreateRequest{Name: "kin", From: mine.ID, Allow: []string{"*"}})
	theirs := snapshot(t, relative, paddock.SnapshotRequest{FilesOnly: true, Name: "theirs"})
	for _, other := range []string{relative.ID, "kin", child, "nobody"} {
		require.Contains(t, m.fails("run_command", toolArgs{"command": "true", "sandbox": other}),
			"is not a fork of this sandbox. Its forks are: "+grandchild)
		require.Contains(t, m.fails("fork", toolArgs{"discard": []string{grandchild, other}}), "cannot be discarded")
	}
	require.Contains(t, m.fails("fork", toolArgs{"discard": []string{m.box.ID}}), "cannot be discarded")
	require.Contains(t, toolUser{t, team.Sandbox(grandchild)}.fails("list_files", toolArgs{"sandbox": m.box.ID}),
		"is not a fork")
	for _, ref := range []string{theirs.ID, "theirs"} {
		require.Contains(t, m.fails("rewind", toolArgs{"snapshot": ref}), "Choose from: start.")
		require.Contains(t, m.fails("list_changes", toolArgs{"since": ref}), "Choose from: start.")
	}

	// Forks and snapshots that the model made are deleted with the sandbox. Those that a person made or named stay.
	kept := m.use("fork", nil, false).Forks[0]
	require.NoError(t, errOf(team.Sandbox(kept).Update(t.Context(), paddock.UpdateRequest{Name: new("kept")})))
	require.NoError(t, m.box.Delete(t.Context()))
	await(t, "the sweep", func() bool {
		return len(requestedSnapshots(t, team)) == 2 && len(idsOf(t, team, paddock.ListFilter{})) == 2
	})
	require.Equal(t, []string{relative.ID, kept}, idsOf(t, team, paddock.ListFilter{}))
	require.Equal(t, []string{mine.ID, theirs.ID}, requestedSnapshots(t, team))
	require.NoError(t, team.Sandbox(kept).Delete(t.Context()))
}

func requestedSnapshots(t *testing.T, client *paddock.Client) (ids []string) {
	t.Helper()
	all, err := client.ListSnapshots(t.Context(), paddock.SnapshotFilter{Reason: "requested"})
	require.NoError(t, err)
	for _, snap := range all {
		ids = append(ids, snap.ID)
	}
	return ids
}

func TestToolsKeepTheLastSnapshots(t *testing.T) {
	t.Parallel()
	team := newTeam(t)
	m := toolUser{t, createOn(t, team, paddock.CreateRequest{})}
	for i := range 16 {
		require.NotContains(t, m.ok("snapshot", toolArgs{"name": strconv.Itoa(i)}), "Dropped")
	}
	require.Contains(t, m.ok("snapshot", nil), `Dropped the oldest, "0"`)
	require.Len(t, requestedSnapshots(t, team), 16)
}

func TestToolsNeedTheKeysRights(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	use := func(client *paddock.Client, name string, args toolArgs) error {
		return errOf(client.Sandbox(box.ID).CallTool(t.Context(), toolCall(name, args)))
	}
	requireCode(t, "sandbox_not_found", use(newTeam(t), "list_files", nil))
	reader := newKey(t, "", "read")
	runner := newKey(t, "", "read", "exec")
	require.NoError(t, use(reader, "list_files", nil))
	for _, name := range []string{"run_code", "run_command", "write_file", "edit_file", "expose_port"} {
		requireCode(t, "forbidden", use(reader, name, nil))
	}
	require.NoError(t, use(runner, "run_command", toolArgs{"command": "true"}))
	for _, name := range []string{"snapshot", "rewind", "fork"} {
		requireCode(t, "forbidden", use(runner, name, nil))
	}
}

func TestToolsCanBeRetried(t *testing.T) {
	t.Parallel()
	m := toolUser{t, newBox(t)}
	route := "POST /v1/sandboxes/" + m.box.ID + "/tools/"
	twice := func(name, args string) (result paddock.ToolResult) {
		first := call(t, route+name, args, "Idempotency-Key", m.box.ID+name+args)
		second := call(t, route+name, args, "Idempotency-Key", m.box.ID+name+args)
		require.Equal(t, http.StatusOK, second.StatusCode, second.body)
		var earlier paddock.ToolResult
		first.decode(t, &earlier)
		second.decode(t, &result)
		require.Equal(t, []any{earlier.IsError, earlier.Forks}, []any{result.IsError, result.Forks}, second.body)
		return result
	}
	require.Equal(t, "a\n[Exit code 1.]", twice("run_command", `{"command": "echo a | tee -a f; false"}`).Content[0].Text)
	twice("run_code", `{"code": "echo b >> f", "language": "bash"}`)
	twice("edit_file", `{"path": "f", "old_text": "a", "new_text": "aa"}`)
	require.Equal(t, "aa\nb", sh(t, m.box, "cat f"))
	require.True(t, twice("edit_file", `{"path": "f", "old_text": "z", "new_text": "a"}`).IsError)
	require.True(t, twice("write_file", `{"path": "/etc/passwd", "content": ""}`).IsError)
	require.False(t, twice("snapshot", `{}`).IsError)
	require.Len(t, twice("fork", `{}`).Forks, 1)

	// A command keeps running after its client disconnects, so that a retry can attach to it.
	const waits = `{"command": "echo began >> g; until [ -e go ]; do sleep 0.02; done; cat g"}`
	ctx, drop := context.WithCancel(t.Context())
	defer drop()
	req := request(t, shared.Client.Endpoint(), route+"run_command", strings.NewReader(waits), "Idempotency-Key",
		m.box.ID+"run_command"+waits)
	var dropped sync.WaitGroup
	dropped.Go(func() { assert.Error(t, errOf(http.DefaultClient.Do(req.WithContext(ctx)))) })
	sh(t, m.box, "until [ -e g ]; do sleep 0.02; done")
	drop()
	dropped.Wait()
	sh(t, m.box, "touch go")
	require.Equal(t, "began\n[Exit code 0.]", twice("run_command", waits).Content[0].Text)
}
