package tools_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type args map[string]any

// model calls tools in a sandbox of its own.
type model struct {
	*controltest.Plane

	t   *testing.T
	box *sandbox.Sandbox
}

// withModel runs a test under a fake clock.
func withModel(t *testing.T, test func(*testing.T, *model)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		test(t, &model{Plane: plane, t: t, box: plane.Create(lifecycle.Request{})})
	})
}

func toolCall(name string, arguments args) paddock.ToolCall {
	encoded, _ := json.Marshal(arguments) //nolint:errchkjson // the arguments are plain values
	return paddock.ToolCall{Name: name, Arguments: encoded}
}

func (m *model) call(name string, arguments args) *paddock.ToolResult {
	m.t.Helper()
	result, err := m.Tools.Call(m.t.Context(), m.Target(m.box.ID), toolCall(name, arguments))
	require.NoError(m.t, err)
	return result
}

// ok returns the text of a call that must succeed.
func (m *model) ok(name string, arguments args) string {
	m.t.Helper()
	result := m.call(name, arguments)
	require.False(m.t, result.IsError, result.Content[0].Text)
	return result.Content[0].Text
}

// fails returns the text of a call that must fail in a way that the model can correct.
func (m *model) fails(name string, arguments args) string {
	m.t.Helper()
	result := m.call(name, arguments)
	require.True(m.t, result.IsError, result.Content[0].Text)
	return result.Content[0].Text
}

func (m *model) writeFile(name, content string) {
	require.NoError(m.t, m.Guest(m.box.ID).WriteFile("/home/user/"+name, content))
}

func (m *model) submatch(pattern, text string) string {
	m.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	require.NotNil(m.t, match, "%.500s", text)
	return match[1]
}

func numberedLines(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func smallPNG(t *testing.T) []byte {
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 3, 2))))
	return encoded.Bytes()
}

func TestCommands(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		require.Equal(t, "/tmp\n[stderr]\nbad\n[Exit code 3.]",
			m.fails("run_command", args{"command": "pwd; echo bad >&2; exit 3", "cwd": "/tmp"}))
		require.Contains(t, m.fails("run_command", args{"command": "sleep 51"}), "Give a longer timeout")

		m.writeFile("progress", "10%\r100%\n\x1b[31mred\x1b[0m \xff\n")
		require.Equal(t, "100%\nred \ufffd\n[Exit code 0.]", m.ok("run_command", args{"command": "cat progress"}))

		// Quoted numbers and booleans, and null for an omitted argument, are all accepted.
		started := m.ok("run_command", args{"command": "sleep 60; echo done", "background": "true", "cwd": nil})
		id := m.submatch(`Running.*id="(\w+)"`, started)
		require.Contains(t, m.ok("read_output", args{"id": id, "wait": 1}), "Running")
		require.Equal(t, "done\n[Exit code 0.]", m.ok("read_output", args{"id": id, "wait": "100"}))
	})
}

func TestLongOutputIsCutAndCanBeReadInFull(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		text := numberedLines(10_000)
		m.writeFile("long", text)
		summary := m.ok("run_command", args{"command": "cat long"})
		require.Less(t, len(summary), 17_000)
		require.Regexp(t, `(?s)^1\n2\n.*bytes are cut here.*\n10000\n\[Exit code 0.\]$`, summary)

		id := m.submatch(`id="(\w+)"`, summary)
		first, remark, _ := strings.Cut(m.ok("read_output", args{"id": id, "stream": "stdout"}), "[")
		rest, _, _ := strings.Cut(m.ok("read_output", args{"id": id, "offset": m.submatch(`offset=(\d+)`, remark)}), "[")
		require.Equal(t, text, first+rest)
		require.Contains(t, m.fails("read_output", args{"id": id, "offset": 1 << 20}), "past the end")
	})
}

func TestADisconnectStopsACommandOnlyIfTheCallerAsked(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		for name, stop := range map[string]bool{"stopped": true, "finished": false} {
			ctx, disconnect := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, disconnect)
			req := toolCall("run_command", args{"command": "sleep 2; echo " + name + " >> log"})
			req.StopOnDisconnect = stop
			_, err := m.Tools.Call(ctx, m.Target(m.box.ID), req)
			require.Error(t, err)
		}
		require.Equal(t, "finished\n", m.Run(m.box.ID, "sleep 5; cat log"))
	})
}

func TestAModelIsToldOfRefusedRequests(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		time.AfterFunc(time.Second, func() {
			assert.NoError(t, m.Runner(m.box.ID).Emit(&audit.Event{
				Time:    time.Now(),
				Type:    audit.NetRefusal,
				Target:  "packages.test",
				Details: audit.Details{"reason": "no rule allows it", "would_allow": "packages.test"},
			}))
		})
		text := m.ok("run_command", args{"command": "sleep 2"})
		require.Contains(t, text, "the gateway refused packages.test: no rule allows it")
		require.Contains(t, text, "You cannot change the network rules")
	})
}

func TestCells(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		display := func(bundle args) args {
			encoded, err := json.Marshal(bundle)
			require.NoError(t, err)
			return args{"code": "display '" + string(encoded) + "'"}
		}
		require.Equal(t, "[No output.]", m.ok("run_code", args{"code": "A=1"}))
		require.Equal(t, "1\n", m.ok("run_code", args{"code": "echo $A"}))
		require.Contains(t, m.fails("run_code", args{"code": "echo before; false"}), "before\n")
		require.Contains(t, m.fails("run_code", args{"code": "sleep 5", "timeout": 1}), "Give a longer timeout")
		require.Equal(t, "<b>hi</b>\n",
			m.ok("run_code", display(args{"text/plain": "<IPython.HTML>", "text/html": "<b>hi</b>"})))

		table := args{"columns": []args{{"name": "a|b"}}, "rows": [][]any{{"x\ny"}, {1.5}}, "total_rows": 9}
		require.Equal(t, "|a\\|b|\n|-|\n|x\\ny|\n|1.5|\n[The first 2 of 9 rows. Filter or aggregate to see others.]\n",
			m.ok("run_code", display(args{"application/vnd.paddock.table+json": table})))

		chart := m.call("run_code", display(args{"image/png": smallPNG(t)}))
		require.Equal(t, "[Image 1: PNG, 3 by 2 pixels.]\n", chart.Content[0].Text)
		require.Equal(t, smallPNG(t), chart.Content[1].Data)

		m.writeFile("long", numberedLines(10_000))
		id := m.submatch(`id="(\w+)"`, m.ok("run_code", args{"code": "cat long"}))
		require.Equal(t, "10000\n[Bytes 48888 to 48894 of 48894.]", m.ok("read_output", args{"id": id, "offset": 48888}))
	})
}

func TestFiles(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		require.Equal(t, "Wrote 4 bytes to /home/user/d/f.", m.ok("write_file", args{"path": "d/f", "content": "a\nb\n"}))
		m.ok("snapshot", args{"name": "written"})
		require.Equal(t, "Edited d/f at line 2.", m.ok("edit_file", args{"path": "d/f", "old_text": "b", "new_text": "c"}))
		require.Equal(t, "a\nc\n", m.ok("read_file", args{"path": "d/f"}))
		require.Contains(t, m.ok("list_files", args{"depth": 2}), "d/f (4 B)")
		require.Regexp(t, `(?s)^M .*d/f \(4 B\).*-b\n\+c`, m.ok("list_changes", args{"since": "written", "diffs": true}))

		m.writeFile("long", numberedLines(10_000))
		require.Equal(t, "5\n6\n[Lines 5 to 6, of a file of 48 KiB. Go on with start_line=7.]",
			m.ok("read_file", args{"path": "long", "start_line": 5, "end_line": 6}))
		require.Equal(t, "10000\n[Bytes 48888 to 48894, where the file ends.]",
			m.ok("read_file", args{"path": "long", "offset": 48888}))

		picture := string(smallPNG(t))
		m.writeFile("whole.png", picture)
		m.writeFile("half.png", picture[:len(picture)-12])
		require.Equal(t, "[PNG, 3 by 2 pixels.]", m.ok("read_file", args{"path": "whole.png"}))
		require.Contains(t, m.fails("read_file", args{"path": "half.png"}), "damaged")
	})
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.writeFile("f", "a b c d")
		var edits sync.WaitGroup
		for _, letter := range []string{"a", "b", "c", "d"} {
			edits.Go(func() {
				req := toolCall("edit_file", args{"path": "f", "old_text": letter, "new_text": strings.ToUpper(letter)})
				_, err := m.Tools.Call(t.Context(), m.Target(m.box.ID), req)
				assert.NoError(t, err)
			})
		}
		edits.Wait()
		require.Equal(t, "A B C D", m.ok("read_file", args{"path": "f"}))
	})
}

func TestMistakesAreExplainedInTermsOfTools(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		m.writeFile("two", "a\na\n")
		m.writeFile("binary", "\x00\x01")
		for _, c := range []struct {
			tool string
			args args
			want string
		}{
			{"browse", nil, "Use one of: run_code,"},
			{"run_code", nil, "code is missing"},
			{"run_code", args{"code": 1}, "Give a string"},
			{"run_code", args{"code": "1", "language": "cobol"}, "Give one of: python,"},
			{"run_command", args{"command": "true", "timeout": 1.5}, "from 0 to 3600"},
			{"run_command", args{"command": "true", "allow": "*"}, `no argument "allow"`},
			{"read_output", args{"id": "../x"}, "not the ID"},
			{"read_file", args{"path": "nowhere"}, "look for it with list_files"},
			{"read_file", args{"path": "/tmp"}, "See what it contains with list_files"},
			{"read_file", args{"path": "binary"}, "not text"},
			{"read_file", args{"path": "two", "start_line": 3}, "only 2 lines"},
			{"write_file", args{"path": "/etc/x", "content": ""}, "sudo"},
			{"edit_file", args{"path": "two", "old_text": "a", "new_text": "b"}, "occurs 2 times"},
			{"snapshot", args{"name": "a b"}, "cannot name"},
		} {
			require.Contains(t, m.fails(c.tool, c.args), c.want)
		}
	})
}

func TestAReadOnlyKeyCanCallOnlyTheToolsThatRead(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		reader := &apikey.Key{Team: m.Caller.Team, Scopes: []apikey.Scope{apikey.Read}}
		listed, err := m.Tools.List(reader)
		require.NoError(t, err)
		require.Len(t, listed, 14)

		for _, tool := range append(listed, paddock.Tool{Name: "unknown"}) {
			_, err := m.Tools.Call(t.Context(), sandboxes.Target{Caller: reader, Ref: m.box.ID}, toolCall(tool.Name, nil))
			require.Equal(t, tool.ReadOnly, err == nil, "%s: %v", tool.Name, err)
		}
	})
}

func TestAModelReachesOnlyItsOwnForksAndSnapshots(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		other := m.Create(lifecycle.Request{})
		_, err := m.Lifecycle.Snapshot(t.Context(), m.Target(other.ID), lifecycle.SnapshotRequest{Name: "theirs"})
		require.NoError(t, err)
		forks := m.call("fork", args{"count": 2}).Forks

		require.Contains(t, m.fails("list_files", args{"sandbox": other.ID}), "is not a fork")
		require.Contains(t, m.fails("fork", args{"discard": []string{forks[0], other.ID}}), "cannot be discarded")
		require.Contains(t, m.fails("fork", args{"count": 7}), "8 forks at a time")

		m.ok("write_file", args{"sandbox": forks[0], "path": "f", "content": "from the fork"})
		m.ok("snapshot", args{"sandbox": forks[0], "name": "best"})
		require.Contains(t, m.fails("snapshot", args{"name": "best"}), "already a snapshot")
		require.Contains(t, m.fails("rewind", args{"snapshot": "theirs"}), "Choose from: best.")
		require.Contains(t, m.ok("rewind", args{"snapshot": "best"}), "To undo this")
		require.Equal(t, "from the fork", m.ok("read_file", args{"path": "f"}))

		m.ok("fork", args{"discard": forks})
		require.Contains(t, m.fails("list_files", args{"sandbox": forks[1]}), "which has none")
	})
}

func TestOnlyTheNewestSnapshotsAreKept(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		for i := range 16 {
			require.NotContains(t, m.ok("snapshot", args{"name": strconv.Itoa(i)}), "Dropped")
			time.Sleep(time.Millisecond)
		}
		require.Contains(t, m.ok("snapshot", nil), `Dropped the oldest, "0"`)
	})
}

func TestAModelsForksAndSnapshotsAreDeletedWithItsSandbox(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		ctx := t.Context()
		m.ok("snapshot", nil)
		forks := m.call("fork", args{"count": 2}).Forks
		_, err := m.Lifecycle.Edit(ctx, m.Caller, forks[0], lifecycle.Change{Name: new("adopted")})
		require.NoError(t, err)

		require.NoError(t, m.Lifecycle.Delete(ctx, m.Caller, m.box.ID))
		time.Sleep(time.Second)
		boxes, err := m.Sandboxes.List(ctx, m.Caller, database.SandboxFilter{}, database.Page{Limit: 10})
		require.NoError(t, err)
		require.Len(t, boxes, 1)
		require.Equal(t, "adopted", boxes[0].Name)
		requested := database.SnapshotFilter{Reason: sandbox.Requested}
		snapshots, err := m.Snapshots.List(ctx, m.Caller, requested, database.Page{Limit: 10})
		require.NoError(t, err)
		require.Empty(t, snapshots)
	})
}

func TestExposePortSaysIfNothingListens(t *testing.T) {
	withModel(t, func(t *testing.T, m *model) {
		require.Contains(t, m.ok("expose_port", args{"port": 8000}), "Nothing listens")
		m.Guest(m.box.ID).Serve(8000, http.NotFoundHandler())
		require.Regexp(t, `^http://\S+\n\[Give the user[^\n]*$`, m.ok("expose_port", args{"port": 8000}))
	})
}
