package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// emptyFork measures E itself.
func (w *workspace) emptyFork(ctx context.Context) error {
	worker, err := startBareWorker(ctx, w.server, w.empty)
	if err != nil {
		return err
	}
	err = w.compare(*rounds,
		w.label("E: fork an empty sandbox, to first output"), w.withFullPools(ctx, forkAnd(ctx, w.empty, sayHi)),
		"runsc checkpoint + restore", worker.fork,
		atMost(0.8))
	return errors.Join(err, worker.close())
}

func (w *workspace) fork(ctx context.Context) error {
	return w.forkAfterEdit(ctx, 1, fewRounds, atMost(2))
}

func (w *workspace) tenfold(ctx context.Context) error {
	return w.forkAfterEdit(ctx, 10, fewRounds, atMost(4))
}

func (w *workspace) forkAfterEdit(ctx context.Context, copies, most int, judge judge) error {
	box, id, err := w.storedProject(ctx, copies)
	if err != nil {
		return err
	}
	snap, err := w.server.Client.Snapshot(ctx, id)
	if err != nil {
		return err
	}
	work := fmt.Sprintf("fork %d paths and %.0f MB, after a small edit", snap.Files, float64(snap.Size)/1e6)
	return w.againstE(ctx, most, work, after(w.edit(ctx, box), forkAnd(ctx, box, w.showEdit)), judge)
}

// first measures the operations that have no earlier checkpoint to build on. They start as soon as the project has been
// loaded, so they also compete with its first snapshot.
func (w *workspace) first(ctx context.Context) error {
	onNewProject := func(of func(*paddock.Sandbox) sample) sample {
		return func() (time.Duration, error) {
			box, err := w.newProject(ctx, 1)
			if err != nil {
				return 0, err
			}
			took, err := of(box)()
			return took, errors.Join(err, box.Delete(ctx))
		}
	}
	fork := onNewProject(func(box *paddock.Sandbox) sample { return forkAnd(ctx, box, sayHi) })
	if err := w.againstE(ctx, slowRounds, "the first fork after loading the project", fork, noTarget); err != nil {
		return err
	}
	pause := onNewProject(func(box *paddock.Sandbox) sample {
		return timed(nil, func() error { return errOf(box.Pause(ctx)) }, nil)
	})
	return w.againstE(ctx, slowRounds, "the first pause after loading the project", pause, noTarget)
}

// touched measures what a quick fork could have put off: the fork of a parent that has just read every file, and a
// child's first look at the whole project.
func (w *workspace) touched(ctx context.Context) error {
	box, _, err := w.storedProject(ctx, 1)
	if err != nil {
		return err
	}
	status := func(ctx context.Context, box *paddock.Sandbox) error {
		return expect(ctx, box, "git -C "+projectDir+" status --short | wc -l", "1")
	}
	parentStatus := func() error { return status(ctx, box) }
	grep := func() error { return expect(ctx, box, "grep -r -l -x '"+w.lastEdit()+"' "+projectDir, editedFile) }

	fork := after(inOrder(w.edit(ctx, box), parentStatus, grep), forkAnd(ctx, box, w.showEdit))
	if err := w.againstE(ctx, slowRounds, "fork after git status and grep -r", fork, noTarget); err != nil {
		return err
	}
	return w.compare(min(*rounds, slowRounds),
		w.label("fork, to the end of the child's git status"), forkAnd(ctx, box, status),
		"git status in the parent", after(parentStatus, timed(nil, parentStatus, nil)),
		noTarget)
}

// holdMemory fills 1 GB. For each line that it gets, it changes 256 pages that are far apart, and counts the line.
const holdMemory = `mkfifo /dev/shm/in /dev/shm/out
python3 -c '
import itertools, os
held = bytearray(1 << 30)
for i in range(1024):
    held[i << 20:(i + 1) << 20] = os.urandom(1 << 20)
for count in itertools.count(1):
    open("/dev/shm/in").read()
    for i in range(256):
        held[(i << 22) + count * 4096] ^= 1
    with open("/dev/shm/out", "w") as out:
        print(count, file=out)
' >/dev/null 2>&1 &`

func (w *workspace) memory(ctx context.Context) error {
	box, err := w.server.Client.Create(ctx, paddock.CreateRequest{Memory: 2 * paddock.GiB})
	if err != nil {
		return err
	}
	if err := runScript(ctx, box, holdMemory); err != nil {
		return err
	}
	count := 0
	change := func() error {
		count++
		return expect(ctx, box, "echo >/dev/shm/in; cat /dev/shm/out", fmt.Sprint(count))
	}
	fork := after(change, forkAnd(ctx, box, sayHi))

	first, err := fork()
	if err != nil {
		return err
	}
	if err := w.againstE(ctx, fewRounds, "fork with 1 GB in memory, 1 MB of it changed", fork, atMost(2)); err != nil {
		return err
	}
	w.row("  the first such fork", fmt.Sprintf("%d ms", first.Milliseconds()), "", "", "", "")
	return nil
}

func (w *workspace) rewind(ctx context.Context) error {
	box, _, err := w.storedProject(ctx, 1)
	if err != nil {
		return err
	}
	var checkpoint *paddock.SnapshotInfo
	var savedEdit string
	save := func() (err error) {
		savedEdit = w.lastEdit()
		checkpoint, err = box.Snapshot(ctx, paddock.SnapshotRequest{})
		return err
	}
	rewind := func() error {
		if _, err := box.Rewind(ctx, paddock.RewindRequest{Snapshot: checkpoint.ID}); err != nil {
			return err
		}
		return expect(ctx, box, "tail -n1 "+editedFile, savedEdit)
	}
	edit := w.edit(ctx, box)
	stored := func() error { return awaitStored(ctx, box) }
	ours := timed(inOrder(edit, save, edit), rewind, stored)
	return w.againstE(ctx, fewRounds, "rewind to a recent checkpoint, to first output", ours, atMost(3))
}

func (w *workspace) pause(ctx context.Context) error {
	box, _, err := w.storedProject(ctx, 1)
	if err != nil {
		return err
	}
	edit := w.edit(ctx, box)
	pause := func() error { return errOf(box.Pause(ctx)) }
	resume := func() error { return w.showEdit(ctx, box) }
	if err := w.againstE(ctx, fewRounds, "pause after a small edit", timed(edit, pause, resume), atMost(3)); err != nil {
		return err
	}
	return w.againstE(ctx, fewRounds, "resume, to first output", timed(inOrder(edit, pause), resume, nil), noTarget)
}

func (w *workspace) changes(ctx context.Context) error {
	box, loaded, err := w.storedProject(ctx, 1)
	if err != nil {
		return err
	}
	list := func() error {
		changes, err := box.Changes(ctx, paddock.ChangesRequest{From: loaded})
		if err == nil && (len(changes) != 1 || changes[0].Path != "/home/user/"+editedFile) {
			err = fmt.Errorf("the changes were %+v", changes)
		}
		return err
	}
	// The edit comes after the cooldown, so that its snapshot is not finished in the background beforehand.
	listAtOnce := func() (time.Duration, error) {
		time.Sleep(cooldown)
		if err := w.edit(ctx, box)(); err != nil {
			return 0, err
		}
		began := time.Now()
		err := list()
		return time.Since(began), err
	}
	if err := w.againstNoOp(ctx, fewRounds, "changes, straight after a small edit", listAtOnce, atMost(3)); err != nil {
		return err
	}
	pause := func() error { return errOf(box.Pause(ctx)) }
	return w.againstNoOp(ctx, slowRounds, "  after a resume too", after(pause, listAtOnce), noTarget)
}

func (w *workspace) command(ctx context.Context) error {
	box, _, err := w.storedProject(ctx, 1)
	if err != nil {
		return err
	}
	edit := w.edit(ctx, box)
	err = w.againstNoOp(ctx, *rounds, "a command that edits one file", timed(nil, edit, nil), atMost(1.5))
	if err != nil {
		return err
	}

	// A command returns before its snapshot is stored. Without pauses, and with a wait at the end, that work counts too.
	const count = 50
	burst := func(box *paddock.Sandbox, command func() error) sample {
		all := func() error { return repeat(count, command) }
		return timed(nil, inOrder(all, func() error { return awaitStored(ctx, box) }), nil)
	}
	err = w.compare(min(*rounds, slowRounds),
		fmt.Sprintf("  %d in a row, until all are stored", count), burst(box, edit),
		"as many no-op commands", burst(w.empty, func() error { return sayHi(ctx, w.empty) }),
		noTarget)
	if err != nil {
		return err
	}

	snapshots, err := w.server.Client.ListSnapshots(ctx, paddock.SnapshotFilter{Sandbox: box.ID})
	if err != nil {
		return err
	}
	w.row("  snapshots", fmt.Sprint(len(snapshots)), "edits", fmt.Sprint(w.edits), "",
		verdict(len(snapshots) >= w.edits, "one for each"))
	return nil
}
