package batches

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	transcriptName = "transcript.jsonl"
	transcriptPath = "/tmp/paddock-check/" + transcriptName
	// copyTimeout keeps a guest that stalls from holding up the others' outputs for ever.
	copyTimeout = 10 * time.Minute
)

func bounded(ctx context.Context, fn func(context.Context) error) error {
	_, err := guestapi.Within(ctx, copyTimeout, func(ctx context.Context) (any, error) { return nil, fn(ctx) })
	return err
}

func (t *task) deliver(ctx context.Context, name string, p files.Content, write func(io.Writer) error) error {
	return bounded(ctx, func(ctx context.Context) error {
		return relay.Pipe(write, func(body io.Reader) error {
			p.Body = body
			return t.Service.Files.WriteContent(ctx, t.target, files.RelativeTo(t.cwd, name, ""), p)
		})
	})
}

// place puts files in the sandbox.
func (t *task) place(ctx context.Context, all []paddock.TaskFile) error {
	for _, file := range all {
		p := files.Content{Length: int64(len(file.Text))}
		write := func(w io.Writer) error {
			_, err := io.Copy(w, strings.NewReader(file.Text))
			return err
		}
		if strings.HasPrefix(file.Text, "#!") {
			p.Mode = new(uint32(0o755))
		}
		if file.From != "" {
			source := history.Target{Caller: t.target.Caller, Ref: t.batch.Progress.Volume, Path: file.From, InVolume: true}
			entry, err := t.History.Stat(ctx, source)
			if err != nil {
				return err
			}
			p, write = files.ContentOf(entry), func(w io.Writer) error {
				if p.IsDirectory {
					return t.History.Archive(ctx, source, w)
				}
				return t.History.Read(ctx, source, 0, 0, func(_, _ int64) io.Writer { return w })
			}
		}
		if err := t.deliver(ctx, file.Path, p, write); err != nil {
			return fmt.Errorf("%s cannot be put in place: %w", file.Path, err)
		}
	}
	return nil
}

// transcript writes the turn's events as JSON lines. A command's has that form too, with its output as a tool's.
func (t *task) transcript(ctx context.Context, w io.Writer) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	if t.turn != nil {
		return t.Agents.Book.Read(ctx, t.turn, 0, func(_ int64, e paddock.TurnEvent) error { return out.Encode(e) })
	}
	tool := &paddock.ToolUse{ID: "command", Title: t.Command, Kind: "execute", Status: "failed", Output: t.result.Stdout + t.result.Stderr}
	if *t.result.ExitCode == 0 {
		tool.Status = "completed"
	}
	return out.Encode(paddock.TurnEvent{Number: 1, Time: time.Now(), Type: paddock.EventTool, Tool: tool})
}

func (t *task) placeTranscript(ctx context.Context) error {
	return t.deliver(ctx, transcriptPath, files.Content{Length: -1}, func(w io.Writer) error { return t.transcript(ctx, w) })
}

// folder is the run's in the volume. An ID that could not name one is made to, and kept apart from any other by its hash.
func (t *task) folder() string {
	name := t.ID
	if sandbox.ValidateName("folder", name) != nil {
		name = strings.Map(func(r rune) rune {
			if strings.ContainsRune(`/\:*?"<>|.`, r) {
				return '_'
			}
			return r
		}, name) + fmt.Sprintf("~%.4x", sha256.Sum256([]byte(name)))
	}
	if t.batch.Progress.Repeat > 1 {
		name += fmt.Sprint("/", t.result.Repeat)
	}
	return "/results/" + t.batch.ID + "/" + name
}

func (t *task) keep(ctx context.Context, name string, p files.Content) error {
	at := volumes.Target{Caller: t.target.Caller, Ref: t.batch.Progress.Volume, Path: t.folder() + strings.TrimSuffix(path.Clean("/"+strings.TrimPrefix(name, "~")), "/")}
	if p.IsDirectory {
		return t.Volumes.Unpack(ctx, at, p.Body)
	}
	return t.Volumes.Write(ctx, at, p.Mode, p.Body, p.Length)
}

// collect copies the outputs and an agent's transcript into the volume, and says which it could not.
func (t *task) collect(ctx context.Context) (missing []string, err error) {
	if len(t.Outputs) == 0 && t.turn == nil {
		return nil, nil
	}
	t.keeping.Lock()
	defer t.keeping.Unlock()
	if t.run.Attempt > 1 {
		_ = t.Volumes.Remove(ctx, volumes.Target{Caller: t.target.Caller, Ref: t.batch.Progress.Volume, Path: t.folder()}, true) // there is seldom any
	}
	try := func(name string, fn func(context.Context) error) {
		if err != nil {
			return
		} else if failure := bounded(ctx, fn); jobs.Lost(failure) || jobs.Passing(failure) {
			err = failure
		} else if failure != nil {
			missing = append(missing, name+": "+errdefs.From(failure).Message)
		}
	}
	for _, name := range t.Outputs {
		try(name, func(ctx context.Context) error {
			return t.Service.Files.ReadContent(ctx, t.target, files.RelativeTo(t.cwd, name, ""), func(p files.Content) error { return t.keep(ctx, name, p) })
		})
	}
	if t.turn != nil { // last, so that no output can pass for it
		try(transcriptName, func(ctx context.Context) error {
			return relay.Pipe(func(w io.Writer) error { return t.transcript(ctx, w) },
				func(body io.Reader) error { return t.keep(ctx, transcriptName, files.Content{Body: body, Length: -1}) })
		})
	}
	return missing, err
}
