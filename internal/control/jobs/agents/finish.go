package agents

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const maxFiles = 1000

// noise has the paths, from the home, whose changes are nobody's work.
var noise = []string{noteDir, ".cache", ".npm", "/tmp"}

// result is what the machine adds to a turn's end.
type result struct {
	files               []paddock.ChangedFile
	more                bool
	checkpoint, unsaved string
}

func (d *driver) outcome() (state, why string) {
	switch p := &d.turn.Progress; {
	case p.Stop == paddock.TurnTimedOut && p.Client.Cancelled:
		return p.Stop, fmt.Sprintf("it was not done within %v", p.Timeout)
	case p.Client.Cancelled:
		return paddock.TurnCancelled, ""
	case p.Client.Error != "":
		return paddock.TurnFailed, p.Client.Error
	}
	return paddock.TurnCompleted, ""
}

// finish leaves the harness idle or dead, saves the machine, and only then ends the turn. Each part can be repeated.
func (d *driver) finish(ctx context.Context) error {
	p := &d.turn.Progress
	box, err := guestconn.Call(ctx, d.Guests, d.target, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*sandbox.Sandbox, error) {
		c := &conversation{driver: d, guest: guest, noted: p.Client.Session}
		if !p.Client.Fit {
			return guest.Sandbox, kill(ctx, guest, p.Command, false)
		}
		return guest.Sandbox, cmp.Or(c.flush(ctx), c.note(ctx, p.Client.End()))
	})
	if err != nil {
		return err
	}
	after, err := d.Lifecycle.SnapshotForJob(ctx, d.target, lifecycle.JobSnapshot{ID: ids.Derive(ids.Snapshot, d.turn.ID), Reason: sandbox.ForTurn, Memory: !box.Ephemeral})
	if err != nil {
		return err
	}
	r := &result{unsaved: p.Unsaved}
	if r.unsaved == "" {
		if err := d.compare(ctx, box, after, r); err != nil {
			r.unsaved = "its changes cannot be listed: " + err.Error()
		}
	}
	if !box.Ephemeral {
		r.checkpoint = after.ID
	} else { // they served only to be compared
		_ = d.Store.RemoveSnapshot(ctx, after)
		if before, err := d.Store.Snapshot(ctx, box.Team, p.Before); err == nil && before.Reason == sandbox.Periodic {
			_ = d.Store.RemoveSnapshot(ctx, before)
		}
	}
	state, why := d.outcome()
	return d.end(ctx, state, why, r)
}

// compare lists the files where the agent works first, so that an installed package cannot crowd them out.
func (d *driver) compare(ctx context.Context, box *sandbox.Sandbox, after *sandbox.Snapshot, r *result) (err error) {
	p := &d.turn.Progress
	var before *sandbox.Snapshot
	if p.Before != "" {
		if before, err = d.Store.Snapshot(ctx, box.Team, p.Before); err != nil {
			return err
		}
	}
	var ignored []string
	for _, name := range slices.Concat(noise, d.harness.State) {
		if !path.IsAbs(name) {
			name = path.Join(p.Home, name)
		}
		if !sandbox.IsWithin(p.Cwd, name) {
			ignored = append(ignored, name)
		}
	}
	for _, within := range []bool{true, false} {
		changes, err := d.History.Between(ctx, box, before, after, history.Query{From: p.Before, Limit: maxFiles - len(r.files), Except: func(name string, folder bool) bool {
			return folder || sandbox.IsWithin(name, p.Cwd) != within || strings.Contains(name, "/.git/") ||
				slices.ContainsFunc(ignored, func(dir string) bool { return sandbox.IsWithin(name, dir) })
		}})
		if err != nil {
			return err
		}
		for _, change := range changes.Items {
			name := cmp.Or[*guestpb.Entry](change.After, change.Before).GetPath()
			r.files = append(r.files, paddock.ChangedFile{Path: strings.ToValidUTF8(string(name), "\ufffd"), Type: change.Type()})
		}
		r.more = changes.More
		if r.more {
			break
		}
	}
	return nil
}

// end records a turn's end. r is nil if the machine has nothing to add.
func (d *driver) end(ctx context.Context, state, why string, r *result) error {
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	d.Log.CatchUp(limited, d.turn.Team, d.turn.Sandbox) // so that its last request is counted, and comes before its end
	used, err := d.Store.SandboxUsage(ctx, d.turn.Sandbox)
	r = cmp.Or(r, &result{})
	if err != nil {
		return err
	}
	return d.update(ctx, func(st *step) error {
		p := &st.Progress
		p.Used = used.Minus(p.Used)
		p.Files = r.files
		p.MoreFiles = r.more
		p.Checkpoint = r.checkpoint
		p.Unsaved = r.unsaved
		conclude(st, state, why)
		return nil
	})
}
