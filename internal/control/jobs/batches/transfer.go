package batches

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	transcriptName = "transcript.jsonl"
	// transcriptPath is where a check finds the transcript in the sandbox.
	transcriptPath = "/tmp/paddock-check/" + transcriptName
	// copyTimeout limits each copy, so that a guest which stalls cannot keep other tasks from storing their outputs.
	copyTimeout = 10 * time.Minute
	// unknownLength is the length of a file whose body is streamed.
	unknownLength = -1
)

func withCopyTimeout(ctx context.Context, transfer func(context.Context) error) error {
	_, err := guestapi.Within(ctx, copyTimeout, func(ctx context.Context) (any, error) { return nil, transfer(ctx) })
	return err
}

// placeFiles copies files into the sandbox.
func (a *attempt) placeFiles(ctx context.Context, taskFiles []taskFile) error {
	for _, file := range taskFiles {
		content, writeBody, err := a.openSource(ctx, file)
		if err != nil {
			return err
		}
		if err := a.upload(ctx, file.Path, content, writeBody); err != nil {
			return fmt.Errorf("copy %s into the sandbox: %w", file.Path, err)
		}
	}
	return nil
}

// openSource describes a task's file, and returns a function that writes its content.
func (a *attempt) openSource(ctx context.Context, file taskFile) (files.Content, func(io.Writer) error, error) {
	if file.From == "" {
		content := files.Content{Length: int64(len(file.Text))}
		if strings.HasPrefix(file.Text, "#!") {
			content.Mode = new(uint32(0o755))
		}
		writeText := func(w io.Writer) error {
			_, err := io.Copy(w, strings.NewReader(file.Text))
			return err //nolint:wrapcheck // placeFiles names the file
		}
		return content, writeText, nil
	}

	source := history.Target{Caller: a.target.Caller, Ref: a.batch.Progress.Volume, Path: file.From, InVolume: true}
	entry, err := a.History.Stat(ctx, source)
	if err != nil {
		return files.Content{}, nil, err
	}
	content := files.ContentOf(entry)
	writeFromVolume := func(w io.Writer) error {
		if content.IsDirectory {
			return a.History.Archive(ctx, source, w)
		}
		return a.History.Read(ctx, source, 0, 0, func(_, _ int64) io.Writer { return w })
	}
	return content, writeFromVolume, nil
}

// upload streams what writeBody writes to a path in the sandbox.
func (a *attempt) upload(
	ctx context.Context, name string, content files.Content, writeBody func(io.Writer) error,
) error {
	return withCopyTimeout(ctx, func(ctx context.Context) error {
		return relay.Pipe(writeBody, func(body io.Reader) error {
			content.Body = body
			return a.Files.WriteContent(ctx, a.target, files.RelativeTo(a.cwd, name, ""), content)
		})
	})
}

func (a *attempt) placeTranscript(ctx context.Context) error {
	writeBody := func(w io.Writer) error { return a.writeTranscript(ctx, w) }
	return a.upload(ctx, transcriptPath, files.Content{Length: unknownLength}, writeBody)
}

// writeTranscript writes the turn's events as JSON lines. A command is written as a single call of a tool, so that one
// check can read both kinds of task.
func (a *attempt) writeTranscript(ctx context.Context, w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	writeEvent := func(_ int64, event turnlog.Event) error {
		if err := encoder.Encode(event); err != nil {
			return fmt.Errorf("write the transcript: %w", err)
		}
		return nil
	}
	if a.turn != nil {
		return a.Agents.Jobs.ReadLog(ctx, a.turn, 0, writeEvent)
	}

	call := &turnlog.ToolCall{
		ID:     "command",
		Title:  a.task.Command,
		Kind:   "execute",
		Status: turnlog.ToolFailed,
		Output: a.result.Stdout + a.result.Stderr,
	}
	if *a.result.ExitCode == 0 {
		call.Status = turnlog.ToolCompleted
	}
	return writeEvent(1, turnlog.Event{Number: 1, Time: time.Now(), Type: turnlog.TypeTool, Tool: call})
}

// collectOutputsOnce stores the outputs, unless an earlier call has, and puts their location in the result.
func (a *attempt) collectOutputsOnce(ctx context.Context) error {
	if !a.run.OutputsCollected {
		missing, err := a.collectOutputs(ctx)
		if err != nil {
			return err
		}
		err = a.updateRun(ctx, func(run *Run) {
			run.OutputsCollected = true
			run.Missing = missing
		})
		if err != nil {
			return err
		}
	}

	a.result.Missing = a.run.Missing
	if len(a.task.Outputs) > len(a.run.Missing) || a.turn != nil {
		a.result.Outputs = a.outputDir()
	}
	return nil
}

// collectOutputs copies the task's outputs and an agent's transcript into the volume. It returns the names of the files
// that cannot be copied, each with the reason. It fails only if the sandbox is lost, or a retry may help.
func (a *attempt) collectOutputs(ctx context.Context) (missing []string, err error) {
	if len(a.task.Outputs) == 0 && a.turn == nil {
		return nil, nil
	}
	a.volumeMu.Lock()
	defer a.volumeMu.Unlock()
	if a.run.Attempt > 1 {
		// An earlier attempt seldom gets as far as leaving outputs, so this usually fails.
		_ = a.Volumes.Remove(ctx, a.inVolume(a.outputDir()), true)
	}

	collect := func(name string, store func(context.Context) error) error {
		err := withCopyTimeout(ctx, store)
		if err == nil || jobs.IsLost(err) || jobs.IsRetryable(err) {
			return err
		}
		missing = append(missing, name+": "+errdefs.From(err).Message)
		return nil
	}
	for _, name := range a.task.Outputs {
		if err := collect(name, func(ctx context.Context) error { return a.storeOutput(ctx, name) }); err != nil {
			return nil, err
		}
	}
	// The transcript comes last, so that no output of the same name can replace it.
	if a.turn != nil {
		if err := collect(transcriptName, a.storeTranscript); err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func (a *attempt) storeOutput(ctx context.Context, name string) error {
	return a.Files.ReadContent(ctx, a.target, files.RelativeTo(a.cwd, name, ""), func(content files.Content) error {
		return a.storeContent(ctx, name, content)
	})
}

func (a *attempt) storeTranscript(ctx context.Context) error {
	writeBody := func(w io.Writer) error { return a.writeTranscript(ctx, w) }
	return relay.Pipe(writeBody, func(body io.Reader) error {
		return a.storeContent(ctx, transcriptName, files.Content{Body: body, Length: unknownLength})
	})
}

// storeContent writes a file or directory below the run's directory in the volume.
func (a *attempt) storeContent(ctx context.Context, name string, content files.Content) error {
	// Cleaning the name as an absolute path keeps it from leaving that directory.
	confined := path.Clean("/" + strings.TrimPrefix(name, "~"))
	destination := a.inVolume(a.outputDir() + strings.TrimSuffix(confined, "/"))
	if content.IsDirectory {
		return a.Volumes.Unpack(ctx, destination, content.Body)
	}
	return a.Volumes.Write(ctx, destination, content.Mode, content.Body, content.Length)
}

func (a *attempt) inVolume(name string) volumes.Target {
	return volumes.Target{Caller: a.target.Caller, Ref: a.batch.Progress.Volume, Path: name}
}

// outputDir returns the run's directory in the volume.
func (a *attempt) outputDir() string {
	dir := "/results/" + a.batch.ID + "/" + directoryName(a.task.ID)
	if a.batch.Progress.Repeat > 1 {
		dir += "/" + strconv.Itoa(a.result.Repeat)
	}
	return dir
}

// directoryName turns a task's ID into a name that is safe on any file system. If the ID has to be changed, a hash
// keeps the name distinct from those of other tasks.
func directoryName(taskID string) string {
	if sandbox.ValidateName("directory", taskID) == nil {
		return taskID
	}
	replaceUnsafe := func(r rune) rune {
		if strings.ContainsRune(`/\:*?"<>|.`, r) {
			return '_'
		}
		return r
	}
	return fmt.Sprintf("%s~%.4x", strings.Map(replaceUnsafe, taskID), sha256.Sum256([]byte(taskID)))
}
