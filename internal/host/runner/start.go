package runner

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// bringUp restores the booted template if it can, and else boots it and leaves
// a checkpoint for the next runner.
func (r *Runner) bringUp(ctx context.Context, req *runnerpb.StartRequest) (m *machine, restored bool, err error) {
	if req.GetRestore() != nil {
		m, err := r.restore(ctx, req)
		return m, true, err
	}
	warm := newWarmCheckpoint(r.config.WarmDir, r.config.Driver.Runtime()+r.config.Edition+map[bool]string{true: " volumes"}[r.mounted != ""], req)
	cold := req.GetBuild() || r.config.Cold
	if !cold && warm.exists() {
		m, err := r.launch(ctx, req, warm.dir)
		if err == nil || ctx.Err() != nil || errdefs.IsOutOfSpace(err) {
			return m, true, blameDisk(err)
		}
		// As after a move to another CPU. A boot gives the same guest, only later.
		slog.Warn("discarding a warm checkpoint", "error", err)
		warm.discard()
	}
	m, err = r.launch(ctx, req, "")
	if err != nil {
		return nil, false, err
	}
	if err = m.prepare(ctx, req.GetTemplate()); err == nil && !cold {
		m.rehearse(ctx)
		m.agent.Close()
		checkpoint := func(dir string) error { return m.guest.Checkpoint(diskspace.Automatic(ctx), dir) }
		if err := warm.save(checkpoint); err != nil {
			slog.Warn("cannot save a warm checkpoint", "error", err)
		}
		err = m.awaitAgent(ctx)
	}
	if err != nil {
		m.stop()
		return nil, false, err
	}
	return m, false, nil
}

// launch returns a machine whose agent answers. With no checkpoint it boots.
func (r *Runner) launch(ctx context.Context, req *runnerpb.StartRequest, checkpoint string) (*machine, error) {
	guest, err := r.startGuest(ctx, r.specOf(req.GetTemplate().GetImage(), req.GetShape()), checkpoint)
	if err != nil {
		return nil, err
	}
	m, err := newMachine(guest, r.egress, req, r.config)
	if err != nil {
		return nil, err
	}
	if err := m.awaitAgent(ctx); err != nil {
		m.stop()
		return nil, err
	}
	if err := m.guardDisks(ctx); err != nil {
		m.stop()
		return nil, fmt.Errorf("limit the guest's disks: %w", err)
	}
	return m, nil
}

func (m *machine) awaitAgent(ctx context.Context) error {
	return m.poll(ctx, 2*time.Millisecond, func() (bool, error) {
		ownKernel, err := m.agent.Handshake(ctx)
		m.ownKernel = ownKernel
		return err == nil, nil
	})
}

// keepTime corrects a clock that drifts, or that stood still while the host slept.
func (m *machine) keepTime(ctx context.Context) {
	for m.ownKernel {
		select {
		case <-time.After(time.Minute):
		case <-m.stopped:
			return
		}
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		_, _ = m.agent.Handshake(ctx) // the next one tries again
		cancel()
	}
}

func (m *machine) poll(ctx context.Context, interval time.Duration, try func() (bool, error)) error {
	for {
		if done, err := try(); done || err != nil {
			return err
		}
		select {
		case <-time.After(interval):
		case <-m.stopped:
			return m.failure()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// prepare does all that sandboxes of the template have in common.
func (m *machine) prepare(ctx context.Context, t *runnerpb.Template) error {
	if _, err := m.agent.Agent.Configure(ctx, m.settings); err != nil {
		return err
	}
	if err := m.warm(ctx, t.GetWarm()); err != nil {
		return err
	}
	start := &guestpb.StartRequest{Id: ids.New(ids.Command), Script: t.GetStart(), Background: true}
	if t.GetStart() != "" {
		if _, err := m.agent.Commands.Start(ctx, start); err != nil {
			return err
		}
	}
	if t.GetReady() == "" {
		return nil
	}
	return m.poll(ctx, 100*time.Millisecond, func() (bool, error) {
		if t.GetStart() != "" {
			res, err := m.agent.Commands.Result(ctx, &guestpb.ResultRequest{Id: start.GetId(), MaxOutput: 2048})
			if code := res.GetCommand().GetExit().GetCode(); code != 0 {
				err = fmt.Errorf("the template's start command ended with status %d: %s", code, rpc.Sanitize(string(res.GetStderr())))
			}
			if err != nil {
				return false, err
			}
		}
		return m.succeeds(ctx, t.GetReady())
	})
}

// warm starts some languages' kernels, and has each run a cell.
func (m *machine) warm(ctx context.Context, cells map[string]string) error {
	for _, language := range slices.Sorted(maps.Keys(cells)) {
		in := &guestpb.ContextRequest{Id: ids.New(ids.Context), Name: language, Language: language}
		id := ids.New(ids.Cell)
		res, err := m.agent.Code.Run(ctx, &guestpb.CellRequest{Id: id, Context: in, Code: cells[language], Warm: true})
		if err == nil {
			res, err = m.agent.Code.Read(ctx, &guestpb.ReadCellRequest{Id: id, Offset: -1, Await: guestpb.Await_AWAIT_END})
		}
		if e := res.GetCell().GetError(); e != nil {
			err = fmt.Errorf("the template's %s cell failed: %s", language, rpc.Sanitize(e.GetName()+": "+e.GetMessage()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) succeeds(ctx context.Context, script string) (bool, error) {
	id := ids.New(ids.Command)
	res, err := m.agent.Commands.Run(ctx, &guestpb.RunRequest{Start: &guestpb.StartRequest{Id: id, Script: script}, MaxOutput: 1})
	if err == nil && res.GetCommand() == nil {
		res, err = m.agent.Commands.Result(ctx, &guestpb.ResultRequest{Id: id, Wait: true})
	}
	return err == nil && res.GetCommand().GetExit().GetCode() == 0, err
}

// rehearse pays for what a guest does only once: faulting in the agent, finding
// the shell, and making host processes to run code in. It may fail harmlessly.
func (m *machine) rehearse(ctx context.Context) {
	_, _ = m.succeeds(ctx, "sh -c echo; exit")
}
