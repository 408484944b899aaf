package gvisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gvisor.dev/gvisor/pkg/unet"
	"gvisor.dev/gvisor/pkg/urpc"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// The sentry's side of the calls in this file is in tools/gvisor/_patches/runsc/boot.

// generationTable says which generations a checkpoint has, and which of their pages are in use.
const generationTable = "generations.json"

// checkpointFiles are the files of a checkpoint other than its generations, in the order that the sentry expects.
var checkpointFiles = []string{"checkpoint.img", "pages_meta.img", "pages.img", generationTable}

// generationsPerCheckpoint is how many new generations a checkpoint can have: process memory, the content of files, and
// packed directories.
const generationsPerCheckpoint = 3

type generationArgs struct {
	urpc.FilePayload

	Names []string
}

type saveReply struct {
	InUse   []string
	Failure string
}

func (g *guest) controlSocket() string { return g.shortDir() + "/runsc/control" }

// call makes one call to the sentry, and closes the files of its arguments.
func (g *guest) call(ctx context.Context, method string, args *generationArgs, reply any) error {
	defer args.Close()
	socket, err := unet.Connect(g.controlSocket(), false)
	if err != nil {
		return fmt.Errorf("connect to the sentry: %w", err)
	}
	defer socket.Close()
	stop := context.AfterFunc(ctx, func() { _ = socket.Shutdown() })
	defer stop()

	if err := urpc.NewClient(socket).Call("containerManager."+method, args, reply); err != nil {
		return fmt.Errorf("call the sentry: %w", errors.Join(err, ctx.Err()))
	}
	return nil
}

func (g *guest) Checkpoint(ctx context.Context, dir string) error {
	unsaved, incremental, err := g.Unsaved()
	if err != nil {
		return err
	}
	if err := g.spec.Reserve.Check(ctx, dir, unsaved); err != nil {
		return err
	}

	save := g.saveInFull
	if incremental {
		save = g.saveWithGenerations
	}
	if err := save(ctx, dir); err != nil {
		return fmt.Errorf("gVisor failed to checkpoint the guest: %w", err)
	}
	return nil
}

// Unsaved implements driver.IncrementalSaver. It measures the pages that are in no generation.
func (g *guest) Unsaved() (bytes int64, incremental bool, err error) {
	disks, err := diskspace.Used(filepath.Join(g.spec.Dir, layerDir), filepath.Join(g.spec.Dir, outputLogDir))
	if err != nil {
		return 0, false, err
	}
	memory, err := diskspace.UsedBy(g.memoryFile)
	if err != nil {
		return 0, false, fmt.Errorf("measure the guest's memory: %w", err)
	}
	_, err = os.Lstat(g.controlSocket()) // Only a runsc whose sentry has generations makes this link.
	return disks + memory, err == nil && !g.driver.Unpatched, nil
}

// saveInFull is for a gVisor that has no generations, like that of a checkpoint which the first release wrote.
func (g *guest) saveInFull(ctx context.Context, dir string) error {
	if out, err := g.runsc(ctx, "save", "--into="+dir).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

func (g *guest) saveWithGenerations(ctx context.Context, dir string) error {
	args := &generationArgs{}
	defer args.Close()
	for _, name := range checkpointFiles {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		args.Files = append(args.Files, file)
	}
	for range generationsPerCheckpoint {
		name := driver.NewGenerationName()
		writer, reader, err := g.generations.create(name)
		if err != nil {
			return err
		}
		args.Names = append(args.Names, name)
		args.Files = append(args.Files, writer, reader)
	}

	release := g.frozenMemory.hold()
	defer release()
	var reply saveReply
	if err := g.call(ctx, "SaveWithGenerations", args, &reply); err != nil {
		return err
	}
	if len(reply.InUse) > 0 {
		if err := g.frozenMemory.open(g.sentryPID); err != nil {
			return err
		}
	}
	if err := g.generations.keepOnly(reply.InUse); err != nil {
		return err
	}
	if reply.Failure != "" {
		return fmt.Errorf("%.1000s", reply.Failure)
	}
	return g.generations.addTo(dir)
}

// attachGenerations gives the sentry the generations of a checkpoint that it is about to restore.
func (g *guest) attachGenerations(ctx context.Context, checkpoint string) error {
	table, err := os.Open(filepath.Join(checkpoint, generationTable))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // saveInFull wrote this checkpoint.
	}
	if err != nil {
		return err
	}
	args := &generationArgs{FilePayload: urpc.FilePayload{Files: []*os.File{table}}}
	defer args.Close()

	entries, err := os.ReadDir(checkpoint)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !driver.IsGeneration(entry.Name()) {
			continue
		}
		reader, err := g.generations.adopt(checkpoint, entry.Name())
		if err != nil {
			return err
		}
		args.Names = append(args.Names, entry.Name())
		args.Files = append(args.Files, reader)
	}
	if err := g.call(ctx, "AttachGenerations", args, nil); err != nil {
		return err
	}
	return g.frozenMemory.open(g.sentryPID)
}
