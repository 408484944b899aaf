package controltest_test

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// These tests double as examples of how to use the package.

func TestShell(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{Env: map[string]string{"NAME": "world"}})

	for script, want := range map[string]string{
		`echo "hello $NAME" '$NAME' "\$5"`:             "hello world $NAME $5\n",
		"echo a > f; echo b >> f; cat < f; echo c >&2": "a\nb\n",
		"false && echo no || echo $?":                  "1\n",
		"mkdir -p d/e\ncd d/e # a comment\npwd":        "/home/user/d/e\n",
		"export A=1; exec echo $A; echo never":         "1\n",
		"echo x > /etc/passwd || whoami":               "user\n",
	} {
		require.Equal(t, want, plane.Run(box.ID, script), script)
	}
}

func TestAProgramOfTheTestSurvivesAPause(t *testing.T) {
	t.Parallel()
	shout := func(_ context.Context, p *controltest.Process) int {
		for lines := bufio.NewScanner(p.Stdin); lines.Scan(); {
			fmt.Fprintln(p.Stdout, strings.ToUpper(lines.Text()))
		}
		return 3
	}
	plane := controltest.New(t, controltest.WithProgram("shout", shout))
	ctx := t.Context()
	target := plane.Target(plane.Create(lifecycle.Request{}).ID)

	request := &guestpb.StartRequest{Argv: []string{"shout"}, StdinOpen: true, Background: true}
	started, err := plane.Commands.Start(ctx, target, request, false, 0)
	require.NoError(t, err)
	id := started.GetCommand().GetId()
	_, err = plane.Lifecycle.Pause(ctx, target)
	require.NoError(t, err)

	require.NoError(t, plane.Commands.Input(ctx, target, &guestpb.InputRequest{Id: id, Data: []byte("hi\n"), Close: true}))
	result, err := plane.Commands.Result(ctx, target, &guestpb.ResultRequest{Id: id, Wait: true, MaxOutput: 100})
	require.NoError(t, err)
	require.Equal(t, "HI\n", string(result.GetStdout()))
	require.EqualValues(t, 3, result.GetCommand().GetExit().GetCode())
}

func TestFiles(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})

	upload := &guestpb.Transfer{Target: &guestpb.Target{Path: []byte("notes/today")}}
	body := strings.NewReader("milk")
	_, err := plane.Files.Upload(t.Context(), plane.Target(box.ID), guestapi.FilePath, upload, body, body.Size())
	require.NoError(t, err)
	content, err := plane.Guest(box.ID).ReadFile("/home/user/notes/today")
	require.NoError(t, err)
	require.Equal(t, "milk", content)

	_, err = plane.Files.Stat(t.Context(), plane.Target(box.ID), &guestpb.Target{Path: []byte("notes/tomorrow")})
	require.True(t, errdefs.Is(err, errdefs.FileNotFound), err)
}

func TestSnapshotsSurviveARestart(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	plane.Run(box.ID, "echo before > file")
	snap, err := plane.Lifecycle.Snapshot(t.Context(), plane.Target(box.ID), lifecycle.SnapshotRequest{FilesOnly: true})
	require.NoError(t, err)
	plane.Run(box.ID, "echo after > file")

	plane.Restart()
	second := plane.Create(lifecycle.Request{From: snap.ID})
	require.Equal(t, "before\n", plane.Run(second.ID, "cat file"))
	require.Equal(t, "after\n", plane.Run(box.ID, "cat file"))
}

func TestTemplateBuild(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	const dockerfile = "FROM base\nUSER root\nRUN echo built > /etc/motd && rm /etc/group\nCOPY <<EOF /copied\ntext\nEOF\n"

	request := &paddock.BuildRequest{Name: "mine", Dockerfile: dockerfile}
	build, err := plane.Templates.StartBuild(t.Context(), plane.Caller, request)
	require.NoError(t, err)
	build, err = plane.Templates.GetBuild(t.Context(), plane.Caller, build.ID, true)
	require.NoError(t, err)
	require.Nil(t, build.Error)

	box := plane.Create(lifecycle.Request{Template: "mine"})
	require.Equal(t, "built\ntext\ngone\n", plane.Run(box.ID, "cat /etc/motd /copied /etc/group || echo gone"))
}

func TestAFaultFailsOneStep(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		target := plane.Target(plane.Create(lifecycle.Request{}).ID)

		plane.Faults.FailNext(controltest.Capture, controltest.Refused)
		_, err := plane.Lifecycle.Snapshot(t.Context(), target, lifecycle.SnapshotRequest{})
		require.ErrorContains(t, err, controltest.ErrInjected.Error())
		_, err = plane.Lifecycle.Snapshot(t.Context(), target, lifecycle.SnapshotRequest{})
		require.NoError(t, err)
	})
}

func TestTimePassesAtOnceUnderSynctest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		box := plane.Create(lifecycle.Request{Idle: new(time.Minute)})
		require.Equal(t, "awake\n", plane.Run(box.ID, "sleep 90; echo awake"))

		time.Sleep(2 * time.Minute)
		box, err := plane.Sandboxes.Get(t.Context(), plane.Caller, box.ID)
		require.NoError(t, err)
		require.Equal(t, sandbox.Paused, box.State)
	})
}

func BenchmarkNew(b *testing.B) {
	controltest.New(b) // builds the seed
	for b.Loop() {
		controltest.New(b).Stop()
	}
}

func TestTheEventsOfAKilledRunnerAreCollected(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		box := plane.Create(lifecycle.Request{})
		runner := plane.Runner(box.ID)
		plane.Stop()
		require.NoError(t, runner.Emit(audit.New(t.Context(), box.Team, audit.NetRequest, "GET http://a.example/", nil)))
		runner.Kill()

		plane.Start()
		time.Sleep(time.Minute)
		var export strings.Builder
		require.NoError(t, plane.Log.Export(t.Context(), plane.Caller, "", func(line []byte) error {
			_, err := export.Write(line)
			return err
		}))
		require.Contains(t, export.String(), "http://a.example/")
		require.NotContains(t, export.String(), `"`+string(audit.Gap)+`"`)
	})
}
