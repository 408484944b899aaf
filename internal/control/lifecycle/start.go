package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/control/supervisor"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// source is what sandboxes start from: a template, a stored snapshot, or a running parent.
type source interface {
	// prepare returns the runner for the sandbox at an index of the plan. If it fails, it leaves no runner behind.
	prepare(ctx context.Context, index int, box *sandbox.Sandbox) (*preparedRunner, error)
	// parallelism bounds how many runners are prepared at once.
	parallelism() int
}

// preparedRunner is a runner that no record names yet, and whose guest has done nothing with its state. So a start
// that fails or is killed half-way leaves nothing behind but a runner to remove.
type preparedRunner struct {
	id string
	// launched is false if id is only a name, under which the supervisor will boot the template.
	launched bool

	// template is set for a create from a template, and warm if the runner came from the warm pool.
	template *image.Manifest
	warm     bool

	// snapshot is set if the guest has a stored snapshot's state, and memory if that includes its processes.
	snapshot *sandbox.Snapshot
	memory   bool
	// head, if set, is a later snapshot with the same files, from which the guest counts its changes.
	head string
	// fallbackCause is why the guest has only the files of a checkpoint, although its memory was wanted.
	fallbackCause string
}

// startPlan describes the start of one or more sandboxes of a team, all of them or none.
type startPlan struct {
	boxes       []*sandbox.Sandbox
	from        source
	requestedAt time.Time
	// record makes the one write that gives each sandbox its runner, and returns the records as they were written.
	record func(ctx context.Context, prepared []*preparedRunner) ([]*sandbox.Sandbox, error)
}

// start is the only way in which a sandbox gets a runner: in a create, resume, fork, rewind or recovery. It prepares
// the runners, writes the records, and hands the sandboxes to supervisors. It returns while they are still starting.
func (s *Service) start(ctx context.Context, plan startPlan) error {
	prepared, err := prepareAll(ctx, plan)
	if err == nil {
		err = s.recordAndSupervise(ctx, plan, prepared)
	}
	if err == nil {
		return nil
	}
	for i, runner := range prepared {
		if runner != nil {
			s.abandonRunner(ctx, plan.boxes[i], runner, err)
		}
	}
	if errors.Is(err, database.ErrTooManySandboxes) {
		return s.hostFullError()
	}
	return err
}

// prepareAll returns, even after an error, the runners that it has prepared.
func prepareAll(ctx context.Context, plan startPlan) ([]*preparedRunner, error) {
	prepared := make([]*preparedRunner, len(plan.boxes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(plan.from.parallelism())
	for i, box := range plan.boxes {
		group.Go(func() (err error) {
			prepared[i], err = plan.from.prepare(ctx, i, box)
			return err
		})
	}
	return prepared, group.Wait()
}

func (s *Service) recordAndSupervise(ctx context.Context, plan startPlan, prepared []*preparedRunner) error {
	done, err := s.supervisors.Admit()
	if err != nil {
		return err
	}
	defer done()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := s.Keys.CheckKey(plan.boxes[0].Team); err != nil {
		return err
	}

	boxes, err := plan.record(ctx, prepared)
	if errors.Is(err, database.ErrCommitUnknown) {
		s.supervisors.SuperviseIfCommitted(plan.boxes)
		s.expirer.deadlineChanged()
	}
	if err != nil {
		return err
	}
	for i, box := range boxes {
		start := supervisor.Start{RequestedAt: plan.requestedAt, Template: prepared[i].template, Warm: prepared[i].warm}
		s.supervisors.Supervise(ctx, box, start)
	}
	if slices.ContainsFunc(boxes, func(box *sandbox.Sandbox) bool { return !box.ExpiresAt.IsZero() }) {
		s.expirer.deadlineChanged()
	}
	return nil
}

// abandonRunner disposes of a runner that was prepared for a start which failed with cause.
func (s *Service) abandonRunner(ctx context.Context, box *sandbox.Sandbox, runner *preparedRunner, cause error) {
	switch {
	case !runner.launched:
	case errors.Is(cause, database.ErrCommitUnknown):
		s.Fleet.Disown(runner.id) // the write may have been made, and a sandbox may have the runner after all
	case runner.warm:
		s.Pools.Return(ctx, runner.template, s.Pools.KindOf(runner.template, box), runner.id)
	default:
		s.Fleet.Discard(runner.id)
	}
}

// insert writes new sandboxes with their runners and their creation events, together with other changes.
func (s *Service) insert(
	ctx context.Context, boxes []*sandbox.Sandbox, prepared []*preparedRunner, with database.ChangeSet,
) ([]*sandbox.Sandbox, error) {
	s.addInsertion(ctx, &with, boxes, prepared)
	if err := s.DB.Commit(ctx, with); err != nil {
		return nil, fmt.Errorf("record the new sandbox: %w", err)
	}
	return boxes, nil
}

// addInsertion gives new sandboxes their runners, and adds their records and their creation events to changes.
func (s *Service) addInsertion(
	ctx context.Context, changes *database.ChangeSet, boxes []*sandbox.Sandbox, prepared []*preparedRunner,
) {
	changes.Insert = boxes
	changes.MaxLive = s.MaxSandboxes
	for i, box := range boxes {
		box.Runner = prepared[i].id
		box.OwnerReplica = s.Replicas.ID
		box.Recovery = prepared[i].recovery(box)
		changes.Events = append(changes.Events, creationEvent(ctx, box))
	}
}

// recovery describes what a sandbox loses by starting on this runner. It returns nil if the sandbox loses nothing.
func (p *preparedRunner) recovery(box *sandbox.Sandbox) *sandbox.Recovery {
	if box.Failure == nil && p.fallbackCause == "" {
		return nil
	}
	recovery := &sandbox.Recovery{
		At:     database.Now(),
		Reason: sandbox.Fallback,
		Cause:  p.fallbackCause,
		From:   box.CreatedAt,
		Memory: p.memory,
		Epoch:  box.Epoch,
	}
	if box.Failure != nil {
		recovery.Reason = box.Failure.Reason
		recovery.Cause = box.Failure.Message
	}
	if p.snapshot != nil {
		recovery.Snapshot = p.snapshot.ID
		recovery.From = p.snapshot.CreatedAt
	}
	return recovery
}

// checkRoom refuses at once what the write would refuse only after the runners have been prepared.
func (s *Service) checkRoom(more int) error {
	if s.supervisors.Count()+more > s.MaxSandboxes {
		return s.hostFullError()
	}
	return nil
}

func (s *Service) hostFullError() error {
	return errdefs.New(errdefs.HostFull, "the host is full: its limit is %d running sandboxes", s.MaxSandboxes).
		WithHint("pause or delete some, try again later, or raise --max-sandboxes").
		WithRetryAfter(5 * time.Second)
}

// wrapStartError turns the failure of a runner that no sandbox had yet into the caller's error.
func wrapStartError(err error) error {
	failure, ok := errors.AsType[*sandbox.Failure](err)
	if !ok {
		return err
	}
	return errdefs.New(errdefs.SandboxFailed,
		"the sandbox could not be started (%s): %s", failure.Reason, failure.Message).
		WithHint("nothing has been changed; try again, or with --files-only, " +
			"or run `paddock doctor` on the server's host")
}

// templateSource starts a sandbox from its template. Unless the warm pool has a runner, it launches nothing: the
// supervisor boots the template once the record exists.
type templateSource struct {
	// pools and template are nil for a sandbox that starts over, which gets no warm runner.
	pools    *warmpool.Pools
	template *image.Manifest
}

func (t templateSource) prepare(ctx context.Context, _ int, box *sandbox.Sandbox) (*preparedRunner, error) {
	if t.pools != nil && len(box.Mounts) == 0 { // a runner must have its volumes before its guest boots
		if id, ok := t.pools.Take(ctx, t.template, t.pools.KindOf(t.template, box)); ok {
			return &preparedRunner{id: id, launched: true, warm: true, template: t.template}, nil
		}
	}
	return &preparedRunner{id: ids.New(ids.Runner), template: t.template}, nil
}

func (templateSource) parallelism() int { return 1 }

// A runner that was prepared ahead, as in a rewind or a move, is a source of itself.
func (p *preparedRunner) prepare(context.Context, int, *sandbox.Sandbox) (*preparedRunner, error) {
	return p, nil
}

func (*preparedRunner) parallelism() int { return 1 }
