package undo

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// fixture is a service whose root has the files "edited" and "made", as a step left them. That step also deleted
// "dir/gone".
type fixture struct {
	*Service

	t     *testing.T
	steps int
	// atFreeze runs between the two checks.
	atFreeze func()
}

var (
	afterTheStep  = map[string]string{"edited": "new", "made": "made"}
	beforeTheStep = map[string]string{"edited": "old", "dir/gone": "gone"}
)

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, atFreeze: func() {}}
	track := func(_ context.Context, _, _ string, run func() error) error {
		err := run()
		if err == nil {
			f.steps++
		}
		return err
	}
	f.Service = New(track, func(_ context.Context, run func() error) error {
		f.atFreeze()
		return run()
	})
	f.root = t.TempDir()
	require.NoError(t, os.Mkdir(f.root+"/dir", 0o700))
	for name, content := range afterTheStep {
		f.write(name, content)
	}
	return f
}

func (f *fixture) write(name, content string) {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.root, name), []byte(content), 0o600))
}

func (f *fixture) files() map[string]string {
	files := map[string]string{}
	require.NoError(f.t, fs.WalkDir(os.DirFS(f.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(f.root, name))
		files[name] = string(content)
		return err
	}))
	require.NoDirExists(f.t, f.root+guestapi.UndoDir)
	return files
}

func regular(content string) *guestpb.FileState {
	if content == "" {
		return nil
	}
	digest := guestapi.NewDigest()
	digest.Add(0, []byte(content))
	return &guestpb.FileState{
		Mode:   unix.S_IFREG | 0o600,
		Uid:    uint32(os.Getuid()),
		Gid:    uint32(os.Getgid()),
		Size:   int64(len(content)),
		Digest: digest.Finish(),
	}
}

func (f *fixture) frames() []byte {
	var out bytes.Buffer
	send := func(frame *guestpb.UndoFrame) {
		_, err := protodelim.MarshalTo(&out, frame)
		require.NoError(f.t, err)
	}
	for _, name := range []string{"edited", "made", "dir/gone"} {
		send(&guestpb.UndoFrame{Edit: &guestpb.UndoEdit{
			Action:   guestpb.UndoEdit_ACTION_REPLACE,
			Path:     []byte("/" + name),
			Expected: regular(afterTheStep[name]),
			Wanted:   regular(beforeTheStep[name]),
		}})
		if content := beforeTheStep[name]; content != "" {
			send(&guestpb.UndoFrame{Data: []byte(content)})
		}
	}
	send(&guestpb.UndoFrame{End: true})
	return out.Bytes()
}

func (f *fixture) undo(frames []byte) error {
	_, err := f.undoOnce(f.t.Context(), "id", "step", bytes.NewReader(frames))
	return err
}

func TestAStreamThatBreaksAnywhereChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	frames := f.frames()
	for length := range frames {
		require.Error(t, f.undo(frames[:length]))
		require.Equal(t, afterTheStep, f.files())
	}

	// The second call is a retry.
	for range 2 {
		require.NoError(t, f.undo(frames))
		require.Equal(t, beforeTheStep, f.files())
	}
	require.Equal(t, 1, f.steps)
}

func TestAWriteJustBeforeTheFreezeIsAConflict(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.atFreeze = func() { f.write("edited", "NEW") }
	require.ErrorContains(t, f.undo(f.frames()), `"/edited" was changed`)
	require.Equal(t, map[string]string{"edited": "NEW", "made": "made"}, f.files())
}

func TestAFailedRenameReversesTheOthers(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.atFreeze = func() { require.NoError(t, os.Remove(f.root+guestapi.UndoDir+"/2")) }
	require.ErrorContains(t, f.undo(f.frames()), `nothing was undone: restore "/dir/gone"`)
	require.Equal(t, afterTheStep, f.files())
	require.Zero(t, f.steps)
}
