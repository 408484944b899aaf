package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

func TestEverySandboxActionIsAudited(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	host := serve(hello)
	client := newTeam(t)
	me, err := client.Me(ctx)
	require.NoError(t, err)
	require.NoError(t, errOf(client.SetSecret(ctx, paddock.SecretRequest{
		Name:   "KEY",
		Value:  "hunter2",
		Scope:  []string{host},
		Header: new("X-Key"),
	})))
	box := createOn(t, client, paddock.CreateRequest{Name: "seen", Secrets: []string{"KEY"}})
	write(t, box.Files, "script", "curl -s https://"+host+"/a?private=1; curl -s http://b.test; exit 3")
	run(t, box, paddock.CommandRequest{
		Argv:  []string{"sh", "script"},
		Env:   map[string]string{"A": "private"},
		Stdin: "private",
	})
	require.NoError(t, errOf(box.Files.Move(ctx, "script", "moved", false)))
	require.NoError(t, errOf(box.Files.Read(ctx, "moved")))
	require.NoError(t, errOf(box.UpdateNetwork(ctx, paddock.NetworkChange{Deny: []string{"*"}})))
	require.NoError(t, box.Delete(ctx))

	all := events(t, client, box.ID)
	request := "GET https://" + host + "/a allow " + host
	require.Equal(t, []string{
		"sandbox.create seen",
		"sandbox.start seen",
		"file.write script",
		"file.transfer ok script",
		"command.start sh script",
		"net.lookup allowed " + host + " allow " + host,
		"net.request allowed " + request,
		"secret.use allowed " + request,
		"net.response ok " + request,
		"net.lookup denied b.test default deny",
		"net.refusal denied GET http://b.test/ default deny",
		"command.end failed sh script",
		"file.change script",
		"file.read moved",
		"file.transfer ok moved",
		"net.rules seen",
		"sandbox.delete seen",
	}, summarize(slices.DeleteFunc(slices.Clone(all), func(e paddock.AuditEvent) bool { return e.Type == "api.request" })))
	require.Len(t, events(t, client, box.ID, "api"), 7)
	for _, e := range all {
		require.Contains(t, []string{me.Key.ID + " 127.0.0.1", "sandbox "}, e.Actor+" "+e.Address, e.Type)
		require.Equal(t, me.Team.ID, e.Team)
		require.NotContains(t, fmt.Sprint(e), "private", "content is off")
	}

	for want, filter := range map[int]paddock.AuditFilter{
		2: {Outcome: "denied"},
		6: {Actor: "sandbox"},
		1: {Types: []string{"file.*"}, Last: 1},
		0: {Until: time.Now().Add(-time.Hour)},
		3: {Since: time.Now().Add(-time.Hour), Types: []string{"sandbox"}},
	} {
		found, err := client.ListAudit(ctx, filter)
		require.NoError(t, err)
		require.Len(t, found, want, "%+v", filter)
	}
	requireCode(t, "invalid_request", errOf(client.ListAudit(ctx, paddock.AuditFilter{Types: []string{"nets"}})))
	requireCode(t, "sandbox_not_found", errOf(newTeam(t).ListAudit(ctx, paddock.AuditFilter{Sandbox: box.ID})))
	requireCode(t, "forbidden", errOf(newTeam(t).ListAudit(ctx, paddock.AuditFilter{Team: me.Team.ID})))
}

func TestAuditContentIsOptIn(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	host := serve(hello)
	client := newTeam(t, "read", "exec", "manage", "admin")
	me, err := client.Me(ctx)
	require.NoError(t, err)
	box, err := client.Create(ctx, paddock.CreateRequest{Allow: []string{host}})
	require.NoError(t, err)
	require.NoError(t, errOf(client.UpdateTeam(ctx, me.Team.ID, paddock.TeamChange{AuditContent: new(true)})))
	write(t, box.Files, "file", "\xff\x00")
	run(t, box, paddock.CommandRequest{Script: "cat; curl -s https://" + host + "/?q=1", Stdin: "in "})
	var content []map[string]string
	for _, e := range events(t, client, box.ID, "file", "command", "net") {
		if e.Content != nil {
			content = append(content, e.Content)
		}
	}
	require.Equal(t, []map[string]string{
		{"body_base64": "/wA="},
		{"stdin": "in "},
		{"query": "q=1"},
		{"stdout": "in hello\n"},
	}, content)

	export := cli(t, shared, "", "audit", "export", "--team", me.Team.ID)
	require.Contains(t, cli(t, shared, export, "audit", "verify", "-", "--json"), `"content_erased": 0`)
	require.NoError(t, box.Delete(ctx))
	cli(t, shared, "", "team", "rm", me.Team.ID)
	export = cli(t, shared, "", "audit", "export", "--team", me.Team.ID)
	require.NotContains(t, export, "hello", "a team's content goes with it")
	require.Regexp(t, `"content_erased": [4-9]`, cli(t, shared, export, "audit", "verify", "-", "--json"),
		"and its log still verifies")
}

func TestATamperedExportFailsToVerify(t *testing.T) {
	t.Parallel()
	s := newWorldServer(t)
	cli(t, s, "", "run", "--", "echo", "early")
	early := cli(t, s, "", "audit", "export")
	cli(t, s, "", "run", "--", "echo", "late")
	checkpoint := writeLocal(t, filepath.Join(s.Dir, "checkpoint"),
		strings.ReplaceAll(cli(t, s, "", "audit", "checkpoint"), "\n", "  \r\n  "))
	key := cli(t, s, "", "audit", "key")
	export := cli(t, s, "", "audit", "export")
	require.Contains(t, cli(t, s, "", "audit", "verify"), "ok: ")
	cli(t, s, "", "shutdown")

	offline := harness.Home(t)
	verify := func(on *harness.Server, content string, flags ...string) harness.Result {
		file := writeLocal(t, filepath.Join(offline.Dir, "log"), content)
		return on.CLI(append([]string{"audit", "verify", file}, flags...)...)
	}
	require.Zero(t,
		verify(offline, "\ufeff"+strings.ReplaceAll(export, "\n", "\r\n"), "--key", key, "--checkpoint", checkpoint).Status)
	require.Contains(t, verify(offline, export).Stderr, "pass the server's with --key")
	require.Equal(t, harness.Result{Stdout: verify(offline, export).Stdout}, verify(s, export), "the home knows its key")
	lines := strings.Split(export, "\n")
	last := len(lines) - 1
	for want, tampered := range map[string]string{
		"has been rewritten":                strings.Replace(export, "echo late", "echo lame", 1),
		"line 3: it is event 4":             strings.Join(slices.Concat(lines[:2], lines[3:]), "\n"),
		"line 2: it is event 3":             strings.Join(slices.Concat(lines[:1], lines[2:3], lines[1:2], lines[3:]), "\n"),
		"its last events have been removed": strings.Join(slices.Concat(lines[:last-1], lines[last:]), "\n"),
		"its end has been cut off":          strings.Join(lines[:last-1], "\n"),
		"a checkpoint covers":               early,
	} {
		result := verify(offline, tampered, "--key", key, "--checkpoint", checkpoint)
		require.Equal(t, 1, result.Status, want)
		require.Contains(t, result.Stderr, want)
	}
	require.Contains(t, verify(offline, strings.Replace(export, "echo late", "echo lame", 1)).Stderr,
		"at least one has been changed")
	require.Contains(t, verify(shared, export).Stderr, "not signed by the key")
	require.Zero(t, s.PID()+offline.PID(), "verifying starts no server")
}

func TestAuditEventsSurviveCrashes(t *testing.T) {
	t.Parallel()
	host := serve(hello)
	s := newWorldServer(t)
	followed := make(chan string, 99)
	go s.Client.FollowAudit(t.Context(), paddock.AuditFilter{Types: []string{"net.request"}},
		func(e paddock.AuditEvent) error {
			followed <- e.Target
			return nil
		})
	// Each sandbox waits for the server to die, and then makes a request. The first keeps running, the second's runner is
	// killed, and the third's runner is killed and loses its directory too.
	var boxes []*paddock.Sandbox
	var runners []string
	for i := range 3 {
		box := createOn(t, s.Client, paddock.CreateRequest{Allow: []string{"*.mock.test"}})
		blockingHost := serve(func(http.ResponseWriter, *http.Request) {
			_ = harness.Await("the crash", func() bool { return s.PID() == 0 })
		})
		start(t, box, paddock.CommandRequest{
			Script:     fmt.Sprintf("curl -s https://%s; curl -s https://%s/%d; exit 7", blockingHost, host, i),
			Background: true,
		})
		require.Equal(t, "GET https://"+blockingHost+"/", <-followed)
		boxes = append(boxes, box)
		runners = append(runners,
			fmt.Sprint(s.Home, "/runners/", events(t, s.Client, box.ID, "sandbox.start")[0].Details["runner"]))
	}
	require.NoError(t, s.Signal(syscall.SIGKILL))
	await(t, "the requests", func() bool { return len(world.Seen(host)) == 3 })
	for _, runner := range runners[1:] {
		require.NoError(t, syscall.Kill(harness.Processes("paddock-runner\x00" + runner)[0], syscall.SIGKILL))
		await(t, "the runner to end", func() bool { return len(harness.Processes(runner)) == 0 })
	}
	require.NoError(t, os.RemoveAll(runners[2]))
	require.NoError(t, s.Start())

	require.ElementsMatch(t, []string{"GET https://" + host + "/0", "GET https://" + host + "/1"},
		[]string{<-followed, <-followed})
	await(t, "the end of the command, and the gap", func() bool {
		return len(events(t, s.Client, boxes[0].ID, "command.end")) == 1 &&
			len(events(t, s.Client, boxes[2].ID, "audit.gap")) == 1
	})
	for _, box := range boxes {
		require.NoError(t, box.Delete(t.Context()))
	}
	require.Len(t, events(t, s.Client, "", "audit.gap"), 1)
	require.Len(t, events(t, s.Client, "", "net.request"), 5, "none is repeated")
	require.Empty(t, followed)
	cli(t, s, "", "audit", "verify")
}

func TestTheCLIFollowsTheAuditLog(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	var output syncBuffer
	follow := shared.Command("audit", "ls", box.ID, "-f", "--type", "command,sandbox", "--since", "1h")
	follow.Stdout = &output
	require.NoError(t, follow.Start())
	defer func() { _ = errors.Join(follow.Process.Kill(), follow.Wait()) }()
	output.await(t, "sandbox.start")
	sh(t, box, ": '\x1b[2J'")
	output.await(t, `: '\x1b[2J'  (exit_code=0)`)
}
