package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/taskfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type batchFlags struct {
	sandbox createFlags
	request paddock.BatchRequest
	file    *taskfile.File
	out     batchOutputs
	detach  bool
}

func (a *app) runBatch() *cobra.Command {
	var f batchFlags
	cmd := a.command("run FILE", "Run each row of a file of JSON lines or CSV", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
		batch, err := f.start(ctx, client, args[0])
		if err != nil {
			return err
		} else if f.detach {
			return a.print(batch, batch.ID)
		}
		hasOutputs := func(task paddock.Task) bool { return len(task.Outputs) > 0 }
		if f.out.folder == "" && slices.ContainsFunc(f.request.Tasks, hasOutputs) {
			f.out.folder = "batch-" + batch.ID
		}
		return a.watchBatch(ctx, client, batch, f.out)
	})
	cmd.Long = cmd.Short + ". A row has an id, and a command or a prompt. It may have\n" +
		"template, git, ref, env, files, outputs, timeout, check and check_files.\n" +
		"Results go to stdout as JSON lines, and the summary to stderr. The batch runs in the server: Ctrl-C only stops following it.\n" +
		"It exits with 0 if every task could be run, whatever its score."
	cmd.Example = "  paddock batch run tasks.jsonl -j 8 > results.jsonl\n  paddock batch run tasks.csv --harness codex --repeat 3 --max-tokens 5000000 --name codex-v2"
	r := &f.request
	flags := cmd.Flags()
	flags.IntVarP(&r.Concurrency, "concurrency", "j", 4, "how many tasks run at once")
	flags.IntVar(&r.Repeat, "repeat", 1, "how many times each runs")
	flags.Var(durationFlag(&r.Timeout), "timeout", "of a task that has none of its own (default 1h)")
	flags.Var(moneyFlag{&r.Budget}, "budget", "stop at this cost")
	flags.Int64Var(&r.MaxTokens, "max-tokens", 0, "stop at this many tokens")
	flags.StringVar(&f.out.folder, "out", "",
		"copy the outputs and transcripts into this `folder` (default batch-ID, if any task has outputs)")
	registerForce(cmd, &f.out.force)
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the batch's ID and leave it running")
	f.sandbox.register(flags, true)
	flags.Lookup("name").Usage = "a name that works wherever the batch's ID does"
	for _, name := range []string{"ttl", "on-expire", "idle", "ephemeral"} {
		flags.Lookup(name).Hidden = true
	}
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if r.Concurrency < 1 || r.Repeat < 1 {
			return usagef("--concurrency and --repeat are at least 1")
		} else if f.file, err = taskfile.Read(args[0]); err != nil {
			return localError("the file of tasks", err)
		}
		return f.sandbox.resolve(cmd, args)
	}
	return cmd
}

func (f *batchFlags) start(ctx context.Context, client *paddock.Client, name string) (batch *paddock.Batch, err error) {
	if len(f.file.Ignored) > 0 {
		fmt.Fprintln(os.Stderr, "paddock: these fields mean nothing to it, and are left out:", printable(strings.Join(f.file.Ignored, ", ")))
	}
	r := &f.request
	r.Sandbox = f.sandbox.request
	r.Name = f.sandbox.request.Name
	r.Sandbox.Name = ""
	// A signal ends the upload, whose volume is then deleted. Once the batch is asked for, only the reply names it.
	interrupted, stop := interruptible(ctx)
	defer stop()
	if err = f.upload(interrupted, client); err == nil {
		batch, err = client.StartBatch(ctx, *r)
	}
	if err == nil && interrupted.Err() != nil {
		stop() // cancelling can take a while, so another signal ends this program
		if _, err := client.CancelBatch(ctx, batch.ID); err != nil {
			return nil, fmt.Errorf("cannot cancel the batch %s: %w", batch.ID, err)
		}
		return nil, context.Cause(interrupted)
	}
	refusal, refused := errors.AsType[*paddock.Error](err)
	if _, unsure := errors.AsType[*paddock.ConnectionError](err); err != nil && !unsure && r.Volume != "" {
		_ = client.DeleteVolume(ctx, r.Volume) // `paddock volume ls` shows it if this fails
	}
	var index int
	if refused {
		if n, _ := fmt.Sscanf(refusal.Detail, "tasks[%d]:", &index); n == 1 && index < len(f.file.Rows) {
			_, cause, _ := strings.Cut(refusal.Detail, ": ")
			refusal.Detail = fmt.Sprintf("%s, line %d: %s", name, f.file.Rows[index].Line, cause)
		}
	}
	return batch, err
}

// upload puts the local files in a volume, each once, and makes the request's tasks.
func (f *batchFlags) upload(ctx context.Context, client *paddock.Client) (err error) {
	r := &f.request
	stored := map[string]string{}
	add := func(files []paddock.TaskFile, locals []taskfile.Local) []paddock.TaskFile {
		for _, local := range locals {
			if r.Volume == "" && err == nil {
				var v *paddock.Volume
				if v, err = client.CreateVolume(ctx, paddock.VolumeRequest{Name: "batch-" + strings.ToLower(rand.Text()[:12])}); err == nil {
					r.Volume = v.ID
					r.OwnsVolume = true
				}
			}
			if stored[local.Source] == "" && err == nil {
				stored[local.Source] = fmt.Sprint("/inputs/", len(stored))
				if _, err = client.VolumeFiles(r.Volume).Upload(ctx, local.Source, stored[local.Source]); err != nil {
					err = fmt.Errorf("%s: %w", local.Source, err)
				}
			}
			files = append(files, paddock.TaskFile{Path: local.Path, From: stored[local.Source]})
		}
		return files
	}
	for _, row := range f.file.Rows {
		row.Files, row.CheckFiles = add(row.Files, row.Local), add(row.CheckFiles, row.CheckLocal)
		r.Tasks = append(r.Tasks, row.Task)
	}
	return err
}
