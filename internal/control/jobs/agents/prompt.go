package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// MaxTimeout is the longest that a turn may run.
const MaxTimeout = 30 * 24 * time.Hour

const (
	defaultSession = "main"
	maxPromptSize  = 1 << 20
	maxNameLength  = 255
	// maxQueued limits how many turns may wait behind a session's running turn.
	maxQueued = 16
)

// Prompt starts a turn, which runs after any earlier turns of its session. If the session already has a turn with the
// request's name, Prompt returns that turn instead, and created is false.
func (s *Service) Prompt(
	ctx context.Context, target sandboxes.Target, req Request,
) (turn *Turn, created bool, err error) {
	if err := target.Caller.Require(apikey.Exec); err != nil {
		return nil, false, err
	}
	req.Session = cmp.Or(req.Session, defaultSession)
	if err := req.validate(); err != nil {
		return nil, false, err
	}
	box, err := s.Sandboxes.Authorize(ctx, target, apikey.Exec)
	if err != nil {
		return nil, false, err
	}
	target.Ref = box.ID

	id := idempotency.ID(ctx, ids.Turn)
	if req.Name != "" {
		id = ids.Derive(ids.Turn, box.ID+" "+req.Session+" "+req.Name)
	}
	turn, err = s.Jobs.Get(ctx, box.Team, id)
	if errors.Is(err, database.ErrNotFound) {
		turn, err = s.enqueue(ctx, target, box, id, req)
		if err == nil {
			s.Jobs.Run(box.Team, id, s.work)
			return turn, true, nil
		}
		if errors.Is(err, database.ErrExists) { // a concurrent request created the turn first
			turn, err = s.Jobs.Get(ctx, box.Team, id)
		}
	}
	if err != nil {
		return nil, false, err
	}

	if err := s.checkSamePrompt(ctx, id, req); err != nil {
		return nil, false, err
	}
	// Without a name, this is a retry under an idempotency key, and gets the same answer as the first request.
	return turn, req.Name == "", nil
}

// checkSamePrompt fails unless an existing turn was created with the same prompt as a new request has.
func (s *Service) checkSamePrompt(ctx context.Context, id string, req Request) error {
	original, err := jobs.ReadRequest[Request](ctx, s.Jobs.Manager, id)
	if err != nil {
		return err
	}
	if original.Prompt != req.Prompt {
		return errdefs.New(errdefs.Conflict, "the session %s already has a turn %.80q (%s) with a different prompt",
			req.Session, req.Name, id).WithHint("give each new prompt a new turn ID")
	}
	return nil
}

// enqueue saves a new turn.
func (s *Service) enqueue(
	ctx context.Context, target sandboxes.Target, box *sandbox.Sandbox, id string, req Request,
) (*Turn, error) {
	inSession := database.JobFilter{Sandbox: box.ID, Session: req.Session, Active: true}
	active, err := s.Jobs.List(ctx, inSession, database.Page{})
	if err != nil {
		return nil, fmt.Errorf("list the session's turns: %w", err)
	}
	progress, err := s.resolveSettings(ctx, box, req)
	if err != nil {
		return nil, err
	}
	if len(active) > maxQueued {
		return nil, errdefs.New(errdefs.LimitReached, "the session already has %d turns running or queued", len(active)).
			WithHint("wait for a turn to end, or cancel one")
	}
	progress.Epoch, err = s.wakeSandbox(ctx, target, req.Cwd)
	if err != nil {
		return nil, err
	}

	turn := &Turn{
		Job:      database.Job{ID: id, Sandbox: box.ID, Lineage: box.Lineage, Session: req.Session, Name: req.Name},
		Progress: *progress,
	}
	err = s.Jobs.Insert(ctx, target.Caller, turn, req, func(w *write) {
		appendEvents(w, turnlog.Event{Type: turnlog.TypePrompt, Text: req.Prompt})
		w.Audit(w.Event(audit.TurnStart, auditDetails(w.Job)))
	})
	return turn, err
}

// wakeSandbox resumes the sandbox if it is paused, and checks the requested directory, so that the caller learns of any
// problem at once. It returns the sandbox's epoch.
func (s *Service) wakeSandbox(ctx context.Context, target sandboxes.Target, cwd string) (int64, error) {
	check := func(ctx context.Context, guest *guestconn.Conn) (int64, error) {
		if cwd != "" {
			if _, err := resolveDir(ctx, guest, cwd); err != nil {
				return 0, err
			}
		}
		return guest.Sandbox.Epoch, nil
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Exec, check)
}

// resolveDir returns the absolute path of a directory in the guest.
func resolveDir(ctx context.Context, guest *guestconn.Conn, name string) (string, error) {
	entry, err := guest.Files.Stat(ctx, &guestpb.Target{Path: []byte(name)})
	if err != nil {
		return "", err
	}
	if entry.GetType() == guestpb.FileType_FILE_TYPE_FILE {
		return "", errdefs.New(errdefs.Invalid, "%.200q is not a directory", name).WithHint("choose another cwd")
	}
	return audit.Truncate(string(entry.GetPath())), nil
}

// ValidatePrompt refuses a prompt that is empty or too large.
func ValidatePrompt(prompt string) error {
	if strings.TrimSpace(prompt) == "" {
		return errdefs.New(errdefs.Invalid, "the prompt is empty").WithHint("say what the agent should do")
	}
	if len(prompt) > maxPromptSize {
		return errdefs.New(errdefs.TooLarge, "the prompt is over the limit of %s", sandbox.FormatBytes(maxPromptSize)).
			WithHint("put long text in a file in the sandbox, and name that file in the prompt")
	}
	return nil
}

func (r *Request) validate() error {
	if !isValidName(r.Name) {
		return errdefs.New(errdefs.Invalid, "%.80q cannot be a turn's ID", r.Name).
			WithHint("use up to %d bytes of your own text, such as a UUID", maxNameLength)
	}
	if !slices.Contains([]string{"", acp.PermissionsAllow, acp.PermissionsAsk, acp.PermissionsDeny}, r.Permissions) {
		return errdefs.New(errdefs.Invalid, "permissions is %.40q", r.Permissions).WithHint("choose allow, ask or deny")
	}
	if r.Timeout < 0 || r.Timeout > MaxTimeout {
		return errdefs.New(errdefs.Invalid, "the timeout is %v", r.Timeout).WithHint("give at most 30 days")
	}
	if err := ValidatePrompt(r.Prompt); err != nil {
		return err
	}
	if err := sandbox.ValidateName("session", r.Session); err != nil {
		return err
	}
	if err := sandbox.ValidatePath(cmp.Or(r.Cwd, ".")); err != nil {
		return err
	}
	return catalog.ValidateAgent(r.Agent)
}

// isValidName reports whether a turn's name is printable, and cannot be mistaken for an ID or for "last".
func isValidName(name string) bool {
	if len(name) > maxNameLength || name == lastTurn || ids.Valid(name) {
		return false
	}
	return !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' })
}
