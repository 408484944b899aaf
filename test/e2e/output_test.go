package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

type event struct{ id, name, data string }

func parseEvents(body string) (events []event) {
	for block := range strings.SplitSeq(body, "\n\n") {
		fields := map[string]string{}
		for line := range strings.SplitSeq(block, "\n") {
			name, value, _ := strings.Cut(line, ": ")
			fields[name] = value
		}
		if fields["event"] != "" {
			events = append(events, event{fields["id"], fields["event"], fields["data"]})
		}
	}
	return events
}

func textOf(t *testing.T, events []event, stream string) string {
	t.Helper()
	var text strings.Builder
	for _, e := range events {
		var chunk paddock.OutputChunk
		if e.name == stream {
			require.NoError(t, json.Unmarshal([]byte(e.data), &chunk))
			text.WriteString(chunk.Data)
		}
	}
	return text.String()
}

func commandPath(box *paddock.Sandbox, id string) string {
	return "/v1/sandboxes/" + box.ID + "/commands/" + id
}

// runOverHTTP runs a command through plain HTTP, which returns the output as text. The Go SDK returns the raw bytes.
func runOverHTTP(t *testing.T, box *paddock.Sandbox, req paddock.CommandRequest) (result paddock.CommandInfo) {
	t.Helper()
	body, err := json.Marshal(req)
	require.NoError(t, err)
	res := call(t, "POST /v1/sandboxes/"+box.ID+"/commands", string(body))
	require.Equal(t, http.StatusOK, res.StatusCode, res.body)
	res.decode(t, &result)
	return result
}

func TestCharactersSurviveChunkBoundaries(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	want := "a" + strings.Repeat("語", 100000)
	req := paddock.CommandRequest{
		Argv: []string{"python3", "-c", "import sys; sys.stdout.buffer.write(b'a'+'語'.encode()*100000)"},
	}

	result := runOverHTTP(t, box, req)
	require.EqualValues(t, 300001, result.StdoutBytes)
	require.True(t, result.Stdout == want && !result.Truncated)

	path := commandPath(box, start(t, box, req).ID)
	events := parseEvents(call(t, "GET "+path+"/events", "").body)
	require.True(t, textOf(t, events, "stdout") == want, "the streamed text differs")
	require.Greater(t, len(events), 3)
	require.Equal(t, "exit", events[len(events)-1].name)

	for i, e := range events[:len(events)-1] {
		rest := parseEvents(call(t, "GET "+path+"/events", "", "Last-Event-ID", e.id).body)
		require.True(t, textOf(t, events[:i+1], "stdout")+textOf(t, rest, "stdout") == want, "resuming after %s", e.id)
	}

	req.MaxOutput = new(paddock.Size(6))
	result = runOverHTTP(t, box, req)
	require.Equal(t, "a語", result.Stdout, "a cap does not split a character")
	require.True(t, result.Truncated)
}

func TestBinaryOutput(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	req := paddock.CommandRequest{Script: `printf 'ok\377\376end'`}
	require.Equal(t, "ok\xff\xfeend", run(t, box, req).Stdout)
	result := runOverHTTP(t, box, req)
	require.True(t, result.OK())
	require.Equal(t, "ok\ufffd\ufffdend", result.Stdout)
	require.Equal(t, "ok\xff\xfeend", call(t, "GET "+commandPath(box, result.ID)+"/output", "").body)
	require.Equal(t, "\xfeend", call(t, "GET "+commandPath(box, result.ID)+"/output?offset=3", "").body)
	require.Equal(t, "invalid_request", call(t, "GET "+commandPath(box, result.ID)+"/output?offset=8", "").problem(t).Code)
}

func TestLargeOutput(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	want := bytes.Repeat([]byte("abcdefg\n"), 50_000_000/8)
	req := paddock.CommandRequest{Script: "yes abcdefg | head -c 50000000 | tee big; exit 3"}

	var streamed bytes.Buffer
	ended, err := start(t, box, req).Stream(t.Context(), paddock.StreamOptions{Stdout: &streamed})
	require.NoError(t, err)
	require.Equal(t, 3, *ended.ExitCode)
	require.True(t, bytes.Equal(want, streamed.Bytes()), "streamed %d bytes", streamed.Len())
	file, err := box.Files.Read(t.Context(), "big")
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, file), "read %d bytes", len(file))

	capped := run(t, box, req)
	require.True(t, capped.Truncated)
	require.Equal(t, 3, *capped.ExitCode)
	require.Len(t, capped.Stdout, 1<<20)
	require.EqualValues(t, 50_000_000, capped.StdoutBytes)
}

func TestOutputBeyondTheLogLimit(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	const script = "seq 12000000" // 97 MB
	want := sh(t, box, script+" | sha256sum")

	t.Run("a follower that comes late loses nothing", func(t *testing.T) {
		command := start(t, box, paddock.CommandRequest{Script: script})
		await(t, "the log to fill", func() bool {
			info, err := command.Info(t.Context())
			require.NoError(t, err)
			return info.StdoutBytes == 64<<20
		})
		hash := sha256.New()
		require.NoError(t, errOf(command.Stream(t.Context(), paddock.StreamOptions{Stdout: hash})))
		require.Equal(t, want, fmt.Sprintf("%x  -", hash.Sum(nil)))
	})
	t.Run("with no reader the oldest is dropped, and that is said", func(t *testing.T) {
		command := start(t, box, paddock.CommandRequest{Script: script, Background: true})
		info, err := command.Wait(t.Context())
		require.NoError(t, err)
		require.Positive(t, info.StdoutStart)
		requireCode(t, "output_expired", errOf(command.Stream(t.Context(), paddock.StreamOptions{Stdout: io.Discard})))
		res := call(t, "GET "+commandPath(box, command.ID)+"/output", "")
		require.Equal(t, fmt.Sprint(info.StdoutStart), res.Header.Get("Paddock-Offset"))
		require.EqualValues(t, info.StdoutBytes-info.StdoutStart, len(res.body))
		require.True(t, strings.HasSuffix(res.body, "\n12000000\n"))
	})
}

func TestReplayKeepsTheOrderOfStreams(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	command := start(t, box, paddock.CommandRequest{
		Script:    "read; echo a; read; echo b >/dev/stderr; read; echo c",
		StdinOpen: true,
	})
	stdin := command.Stdin(t.Context())
	for written := int64(2); written <= 6; written += 2 {
		require.NoError(t, errOf(stdin.Write([]byte("\n"))))
		await(t, "the next line", func() bool {
			info, err := command.Info(t.Context())
			return err == nil && info.StdoutBytes+info.StderrBytes == written
		})
	}
	var both bytes.Buffer
	require.NoError(t, errOf(command.Stream(t.Context(), paddock.StreamOptions{Stdout: &both, Stderr: &both})))
	require.Equal(t, "a\nb\nc\n", both.String())
}

func TestStdinAcrossReattachments(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	id := start(t, box, paddock.CommandRequest{Argv: []string{"cat"}, StdinOpen: true}).ID
	var want strings.Builder
	for cycle := range 10 {
		stdin := box.Command(id).Stdin(t.Context())
		for _, text := range []string{strings.Repeat(fmt.Sprint(cycle), 64<<10), "tail\n"} {
			require.NoError(t, errOf(io.WriteString(io.MultiWriter(stdin, &want), text)))
		}
	}
	path := commandPath(box, id)
	for range 2 {
		res := call(t, fmt.Sprintf("PUT %s/stdin?offset=%d", path, want.Len()), "once")
		require.Equal(t, http.StatusNoContent, res.StatusCode, res.body)
	}
	require.Equal(t, "conflict", call(t, fmt.Sprintf("PUT %s/stdin?offset=%d", path, want.Len()+5), "gap").problem(t).Code)
	require.NoError(t, box.Command(id).Stdin(t.Context()).Close())
	result, err := box.Command(id).Wait(t.Context())
	require.NoError(t, err)
	require.True(t, result.OK() && result.Stdout == want.String()+"once")
	require.Equal(t, "command_ended", call(t, "PUT "+path+"/stdin", "late").problem(t).Code)
}
