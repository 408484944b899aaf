package agents

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// driver takes one turn a stage further. It holds nothing that the record and the sandbox do not.
type driver struct {
	*Service

	turn    *Turn
	request Request
	harness *catalog.Harness
	target  sandboxes.Target
	changed <-chan struct{}
}

func (s *Service) work(ctx context.Context, turn *Turn) (err error) {
	d := &driver{Service: s, target: sandboxes.Target{Caller: turn.Caller(), Ref: turn.Sandbox, Since: turn.Progress.Epoch}}
	changed, stop := s.Book.Watch(turn.ID, turn.Sandbox)
	defer stop()
	// It is read again, since it may have changed before it was being watched.
	if d.turn, err = s.Book.Get(ctx, turn.Team, turn.ID); err != nil || d.turn.Ended() {
		return err
	} else if d.request, err = jobs.Request[Request](ctx, s.Book.Desk, &turn.Job); err != nil {
		return err
	}
	d.changed = changed
	d.harness, err = s.Catalogue.Find(turn.Progress.Agent.Harness)
	switch p := &d.turn.Progress; {
	case err != nil:
	case p.StartedAt.IsZero():
		err = d.begin(ctx)
	case !p.Client.Done:
		err = s.Guests.Use(ctx, d.target, apikey.Exec, d.talk)
	case d.stale(ctx):
		_, err = guestconn.Call(ctx, d.Guests, d.target, apikey.Exec, d.restart)
	default:
		err = d.finish(ctx)
	}
	return d.cope(ctx, err)
}

// cope decides what an error means for the turn. One that it returns is tried again.
func (d *driver) cope(ctx context.Context, err error) error {
	p := &d.turn.Progress
	paused := errdefs.Is(err, errdefs.SandboxPaused)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case jobs.Lost(err):
		return d.end(ctx, paddock.TurnLost, errdefs.From(err).Message, nil)
	case paused && p.Stop != "": // its harness is killed when the sandbox wakes
		state, why := d.outcome()
		return d.end(ctx, state, why, &result{unsaved: "the sandbox was paused"})
	case paused:
		jobs.Sleep(ctx, 2*time.Second, d.changed)
		return nil
	case jobs.Passing(err) && (p.Stop == "" || time.Since(p.StopAt) < guestapi.CallTimeout):
		return err
	case p.StartedAt.IsZero():
		return d.end(ctx, paddock.TurnFailed, err.Error(), nil)
	case p.Client.Done:
		state, why := d.outcome()
		return d.end(ctx, state, why, &result{unsaved: err.Error()})
	}
	return d.update(ctx, func(st *step) error {
		st.Progress.Client.Fail("%v", err)
		return nil
	})
}

func (d *driver) update(ctx context.Context, change func(*step) error) error {
	turn, err := d.Book.Update(ctx, d.turn.Team, d.turn.ID, change)
	if err != nil {
		return jobs.Unrecorded("the turn", err)
	}
	d.turn = turn
	return nil
}

func (d *driver) asks() bool { return d.turn.Progress.Permissions != paddock.PermissionsAllow }

func (d *driver) setup(box *sandbox.Sandbox, p *Progress) *acp.Setup {
	s := &acp.Setup{Prompt: d.request.Prompt, Cwd: p.Cwd, Mode: d.harness.Mode(d.asks()), Permissions: p.Permissions}
	if len(d.harness.Providers) == 0 { // the others take it from their variables
		s.Model = p.Agent.Model
	}
	// Some harnesses hand on none of their own variables.
	placeholders := map[string]string{}
	for _, grant := range box.Network.Grants {
		placeholders[grant.Variable] = grant.Placeholder
	}
	for _, server := range p.Agent.MCP {
		s.MCP = append(s.MCP, acp.Server{Name: server.Name, URL: server.URL, Command: server.Command, Env: placeholders})
	}
	return s
}

// settings stands for all that a running harness cannot be told to change.
func (d *driver) settings(box *sandbox.Sandbox, p *Progress) string {
	all := fmt.Append(nil, p.Agent, d.asks(), p.Cwd, box.Network.Grants, p.ProviderTools)
	return fmt.Sprintf("%.12x", sha256.Sum256(all))
}

// begin takes a turn out of the queue, and finds the conversation that the machine has.
func (d *driver) begin(ctx context.Context) error {
	turn := d.turn
	first, err := d.Book.Store.Jobs(ctx, database.JobFilter{Kind: Kind, Sandbox: turn.Sandbox, Session: turn.Session, Active: true}, database.Page{Limit: 1})
	if err != nil || len(first) == 0 {
		return err
	} else if first[0].ID != turn.ID {
		jobs.Sleep(ctx, 5*time.Second, d.changed) // the end of a turn stirs its sandbox
		return nil
	}
	next, err := guestconn.Call(ctx, d.Guests, d.target, apikey.Exec, d.find)
	if err != nil {
		return err
	}
	if _, before, err := d.Lifecycle.CurrentFiles(ctx, d.target, lifecycle.Pin{Owner: turn.ID, For: MaxTimeout}); jobs.Lost(err) || ctx.Err() != nil {
		return err
	} else if err != nil {
		next.Unsaved = "the files from before it cannot be stored: " + err.Error()
	} else if before != nil {
		next.Before = before.ID
	}
	d.Log.CatchUp(ctx, turn.Team, turn.Sandbox)
	if next.Used, err = d.Store.SandboxUsage(ctx, turn.Sandbox); err != nil {
		return err
	}
	return d.update(ctx, func(st *step) error {
		st.Progress = *next
		return nil
	})
}

// find returns the progress with which the turn starts: on the harness that is there if that is fit for it, and else on a new one.
func (d *driver) find(ctx context.Context, guest *guestconn.Conn) (*Progress, error) {
	p := new(d.turn.Progress)
	box := guest.Sandbox
	n, err := readNote(ctx, guest, d.turn.Session)
	if err != nil {
		return nil, err
	} else if p.Home, err = folder(ctx, guest, "~"); err != nil {
		return nil, err
	}
	if p.Cwd, err = folder(ctx, guest, cmp.Or(d.request.Cwd, n.Cwd, box.Git.Dir(), ".")); errdefs.Is(err, errdefs.FileNotFound) && d.request.Cwd == "" {
		p.Cwd, err = folder(ctx, guest, ".")
	}
	if err != nil {
		return nil, err
	}
	plan, err := d.Planner.Plan(ctx, box)
	if err != nil {
		return nil, err
	}
	rules := plan.Policy()
	p.ProviderTools = rules.DecideProviderTools().Allowed
	if previous, err := d.Book.Store.Job(ctx, box.Team, n.Turn); err == nil && previous.Lineage == box.Lineage && n.Harness == d.harness.Name {
		p.Previous = previous.ID
	}
	p.StartedAt = database.Now()
	if n.Harness == d.harness.Name {
		p.Client.Session = n.Session
	}
	res, err := guest.Commands.Result(ctx, &guestpb.ResultRequest{Id: n.Command})
	if old := res.GetCommand(); err == nil && old.GetExit() == nil && old.GetStdinBytes() == n.Idle && n.Settings == d.settings(box, p) {
		p.Command = n.Command
		p.Read = old.GetStdout().GetEnd()
		p.Client.Sent = n.Idle
		p.Client.Prompt(d.setup(box, p))
		return p, nil
	} else if err == nil {
		// What an idle one has started, such as a server, runs on.
		err = kill(ctx, guest, n.Command, old.GetStdinBytes() == n.Idle)
	}
	if err != nil && !errdefs.Is(err, errdefs.CommandNotFound) {
		return nil, err
	}
	d.afresh(p)
	return p, nil
}

func (d *driver) ownHarness() string { return ids.Derive(ids.Command, d.turn.ID) }

// afresh has the turn start a harness, and load the conversation into it.
func (d *driver) afresh(p *Progress) {
	p.Command = d.ownHarness()
	p.Launch = true
	p.Read = 0
	p.Client = acp.Client{Session: p.Client.Session}
	p.Client.Start()
}

// stale reports whether a harness from an earlier turn has failed before it did anything, here or outside. One that has
// stood frozen may, as when a connection to a server of its own times out just as it is used.
func (d *driver) stale(ctx context.Context) bool {
	p := &d.turn.Progress
	if p.Command == d.ownHarness() || p.Client.Error == "" || p.Client.Acted || p.Stop != "" {
		return false
	}
	sent, _, err := d.Log.Effects(ctx, d.turn.Team, d.turn.Sandbox, p.StartedAt, time.Time{})
	used, usedErr := d.Store.SandboxUsage(ctx, d.turn.Sandbox)
	return cmp.Or(err, usedErr) == nil && len(sent) == 0 && used.Egress == p.Used.Egress
}

func (d *driver) restart(ctx context.Context, guest *guestconn.Conn) (any, error) {
	if err := kill(ctx, guest, d.turn.Progress.Command, true); err != nil {
		return nil, err
	}
	return nil, d.update(ctx, func(st *step) error {
		if st.Progress.Stop != "" {
			return jobs.ErrUnchanged
		}
		emit(st, paddock.TurnEvent{Type: paddock.EventNotice, Text: "the harness is started again, since it failed before it had done anything: " + st.Progress.Client.Error})
		d.afresh(&st.Progress)
		return nil
	})
}
