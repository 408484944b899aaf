package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// stepHistory describes each step, oldest first, by its kind, its text and what it changed in the home directory.
func stepHistory(t *testing.T, box *paddock.Sandbox) []string {
	t.Helper()
	steps, err := box.Steps(t.Context())
	require.NoError(t, err)

	var history []string
	for _, step := range slices.Backward(steps) {
		changes, err := box.Changes(t.Context(), paddock.ChangesRequest{From: step.Before, To: step.After})
		require.NoError(t, err)
		words := []string{step.Kind, step.Text + ":"}
		for _, change := range changes {
			words = append(words, change.Type, strings.TrimPrefix(change.Path, "/home/user/"))
		}
		if step.Merged {
			words = append(words, "(merged)")
		}
		if len(step.Overlapped) > 0 {
			words = append(words, "(overlapped)")
		}
		history = append(history, strings.Join(words, " "))
	}
	return history
}

func TestEachStepThatChangesFilesGetsItsOwnSnapshot(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	box := newBox(t)
	sh(t, box, "ls")
	require.Empty(t, stepHistory(t, box))
	info, err := box.Info(ctx)
	require.NoError(t, err)
	require.Empty(t, info.Head, "a command that changes nothing stores nothing")

	sh(t, box, "echo 1 > a")
	sh(t, box, "cat a")
	sh(t, box, "rm a")
	eval(t, box, "bash", "echo 2 > b")
	require.NoError(t, errOf(box.Files.Write(ctx, "c", []byte("3"))))
	require.NoError(t, box.Files.Remove(ctx, "c"))

	// A process that outlives its command writes between two steps.
	sh(t, box, "mkfifo /dev/shm/go; (read x < /dev/shm/go; touch stray) >/dev/null 2>&1 &")
	require.NoError(t, errOf(box.Files.Write(ctx, "/dev/shm/go", []byte("\n"))))
	await(t, "the stray write", func() bool { return errOf(box.Files.Stat(ctx, "stray")) == nil })
	sh(t, box, "touch d")

	history := slices.DeleteFunc(stepHistory(t, box), func(step string) bool {
		return strings.HasPrefix(step, "file write /dev/shm/go") // The stray write may come before that call has ended.
	})
	require.Equal(t, []string{
		"command echo 1 > a: added a",
		"command rm a: removed a",
		"cell echo 2 > b: added b",
		"file write c: added c",
		"file remove c: removed c",
		"command touch d: added d",
	}, history)
}

func TestAStepRunsOnThroughAForkAndAPause(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	box := newBox(t)
	sh(t, box, "touch a")
	long := start(t, box, paddock.CommandRequest{Script: "touch b; echo ready; read x; touch c", StdinOpen: true})
	awaitOutput(t, long, "ready")
	sh(t, box, "touch d")

	children, err := box.Fork(ctx, paddock.ForkRequest{})
	require.NoError(t, err)
	child := children[0]
	defer func() { assert.NoError(t, child.Delete(ctx)) }()
	require.NoError(t, errOf(box.Pause(ctx)))
	want := []string{"command touch a: added a", "command touch d: added d (overlapped)"}
	require.Equal(t, want, stepHistory(t, box))
	require.Equal(t, want, stepHistory(t, child))

	want = append(want, "command touch b; echo ready; read x; touch c: added b added c added d (overlapped)")
	for _, box := range []*paddock.Sandbox{box, child} {
		command := box.Command(long.ID)
		require.NoError(t, command.Stdin(ctx).Close())
		require.NoError(t, errOf(command.Wait(ctx)))
		require.Equal(t, want, stepHistory(t, box))
	}
}

func TestAWriteThroughAMappingBelongsToItsStep(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	sh(t, box, "head -c 8192 /dev/zero > mapped; mkfifo /dev/shm/in /dev/shm/out")
	const writer = `import mmap
pages = mmap.mmap((file := open("mapped", "r+b")).fileno(), 0)
while True:
    pages[:1] = open("/dev/shm/in", "rb").read()
    open("/dev/shm/out", "w").close()`
	sh(t, box, "python3 -c '"+writer+"' >/dev/null 2>&1 &")

	for _, letter := range []string{"x", "y"} {
		command := run(t, box, paddock.CommandRequest{Script: "printf " + letter + " > /dev/shm/in; cat /dev/shm/out"})
		step, err := box.Step(t.Context(), command.ID)
		require.NoError(t, err)
		require.Equal(t, letter, shared.CLI("snapshot", "cat", step.After, "/home/user/mapped").Stdout[:1])
	}
}

func TestEachCommandLineInATerminalIsAStep(t *testing.T) {
	t.Parallel()
	box := newBox(t)
	shell := start(t, box, paddock.CommandRequest{Terminal: &paddock.TerminalSize{Cols: 200, Rows: 24}})
	// The lines are pasted at once, and most are builtins that start no process.
	lines := []string{
		"echo 1 > a",
		"ls",
		"TOKEN=hunter2 touch b",
		"false",
		`echo "status $? $_" > c`,
		"bash",
		"rm a",
		"exit",
		"HISTCONTROL=ignorespace",
		" touch unlisted",
		"cd . && : > d",
		"set -eu",
		"false && true",
		": > e",
		"exit",
	}
	press(t, shell.Stdin(t.Context()), strings.Join(lines, "\n")+"\n")
	require.NoError(t, errOf(shell.Wait(t.Context())))

	require.Equal(t, []string{
		"terminal echo: added a",
		"terminal touch: added b",
		"terminal echo: added c",
		"terminal rm: removed a",
		"terminal : added unlisted",
		"terminal cd: added d",
		"terminal :: added e",
	}, stepHistory(t, box))
	require.Equal(t, "status 1 false", sh(t, box, "cat c"))
	require.Empty(t, sh(t, box, "ls /dev/paddock/terminals"))

	other := run(t, box, paddock.CommandRequest{Script: "touch f", Terminal: &paddock.TerminalSize{}})
	step, err := box.Step(t.Context(), other.ID)
	require.NoError(t, err)
	require.Equal(t, "command", step.Kind, "a terminal without a prompt is one step")
}
