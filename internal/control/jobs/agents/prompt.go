package agents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Defaults and limits of a turn.
const (
	MaxPrompt      = 1 << 20
	MaxTimeout     = 30 * 24 * time.Hour
	defaultSession = "main"
	defaultTimeout = 24 * time.Hour
	maxName        = 255
	maxQueued      = 16
)

// Request describes a turn. Only the prompt is needed. It is part of a stored format: add, but never rename.
type Request struct {
	Prompt  string `json:"prompt"`
	Session string `json:"session"`
	// Name is the caller's own ID for it.
	Name        string        `json:"name,omitempty"`
	Cwd         string        `json:"cwd,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	Permissions string        `json:"permissions,omitempty"`
	Agent       sandbox.Agent `json:"agent"`
}

// CheckPrompt refuses one that no agent could take.
func CheckPrompt(prompt string) error {
	if strings.TrimSpace(prompt) == "" {
		return errdefs.New(errdefs.Invalid, "the prompt is empty").WithHint("say what the agent is to do")
	} else if len(prompt) > MaxPrompt {
		return errdefs.New(errdefs.TooLarge, "the prompt is over the limit of %s", sandbox.FormatBytes(MaxPrompt)).WithHint("put long text in a file, and name that")
	}
	return nil
}

func (r *Request) check() error {
	switch {
	case len(r.Name) > maxName || r.Name == "last" || ids.Valid(r.Name) || strings.ContainsFunc(r.Name, func(r rune) bool { return r < ' ' }):
		return errdefs.New(errdefs.Invalid, "%.80q cannot be a turn's ID", r.Name).WithHint("use up to %d bytes of text of your own, such as a UUID", maxName)
	case !slices.Contains([]string{"", paddock.PermissionsAllow, paddock.PermissionsAsk, paddock.PermissionsDeny}, r.Permissions):
		return errdefs.New(errdefs.Invalid, "permissions is %.40q", r.Permissions).WithHint("choose allow, ask or deny")
	case r.Timeout < 0 || r.Timeout > MaxTimeout:
		return errdefs.New(errdefs.Invalid, "the timeout is %v", r.Timeout).WithHint("give at most 30 days")
	}
	return cmp.Or(CheckPrompt(r.Prompt), sandbox.ValidateName("session", r.Session), sandbox.ValidatePath(cmp.Or(r.Cwd, ".")), catalog.Check(r.Agent))
}

// Prompt starts a turn, after any that its session has. If the caller's ID for it is known, it returns that turn, and created is false.
func (s *Service) Prompt(ctx context.Context, t sandboxes.Target, req Request) (turn *Turn, created bool, err error) {
	req.Session = cmp.Or(req.Session, defaultSession)
	if err := cmp.Or(t.Caller.Require(apikey.Exec), req.check()); err != nil {
		return nil, false, err
	}
	box, err := s.Sandboxes.Authorize(ctx, t, apikey.Exec)
	if err != nil {
		return nil, false, err
	}
	id := idempotency.ID(ctx, ids.Turn)
	t.Ref = box.ID
	if req.Name != "" {
		id = ids.Derive(ids.Turn, box.ID+" "+req.Session+" "+req.Name)
	}
	if turn, err = s.Book.Get(ctx, box.Team, id); errors.Is(err, database.ErrNotFound) {
		if turn, err = s.queue(ctx, t, box, id, req); err == nil {
			s.Book.Run(box.Team, id, s.work)
			return turn, true, nil
		} else if errors.Is(err, database.ErrExists) {
			turn, err = s.Book.Get(ctx, box.Team, id)
		}
	}
	if err != nil {
		return nil, false, err
	}
	first, err := jobs.Request[Request](ctx, s.Book.Desk, &turn.Job)
	if err == nil && first.Prompt != req.Prompt {
		err = errdefs.New(errdefs.Conflict, "the turn %.80q of the session %s is %s, which had another prompt", req.Name, req.Session, id).WithHint("give a new prompt a new turn ID")
	}
	return turn, req.Name == "", err
}

func (s *Service) queue(ctx context.Context, t sandboxes.Target, box *sandbox.Sandbox, id string, req Request) (*Turn, error) {
	turn := &Turn{Job: database.Job{ID: id, Sandbox: box.ID, Lineage: box.Lineage, Session: req.Session, Name: req.Name}}
	waiting, err := s.Book.List(ctx, database.JobFilter{Sandbox: box.ID, Session: req.Session, Active: true}, database.Page{})
	if err := cmp.Or(err, s.settle(ctx, box, req, &turn.Progress)); err != nil {
		return nil, err
	} else if len(waiting) > maxQueued {
		return nil, errdefs.New(errdefs.LimitReached, "the session already has %d turns that run or wait", len(waiting)).WithHint("wait for one to end, or cancel some")
	}
	// It is woken now, so that the caller hears of it if that cannot be done.
	turn.Progress.Epoch, err = guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (_ int64, err error) {
		if req.Cwd != "" {
			_, err = folder(ctx, guest, req.Cwd)
		}
		return guest.Sandbox.Epoch, err
	})
	if err != nil {
		return nil, err
	}
	return turn, s.Book.Insert(ctx, t.Caller, turn, req, func(st *step) {
		emit(st, paddock.TurnEvent{Type: paddock.EventPrompt, Text: req.Prompt})
		st.Record(st.Event(audit.TurnStart, describe(st.Job)))
	})
}

// folder returns the absolute path of one.
func folder(ctx context.Context, guest *guestconn.Conn, name string) (string, error) {
	entry, err := guest.Files.Stat(ctx, &guestpb.Target{Path: []byte(name)})
	if err == nil && entry.GetType() == guestpb.FileType_FILE_TYPE_FILE {
		err = errdefs.New(errdefs.Invalid, "%.200q is not a folder", name).WithHint("choose another cwd")
	}
	return audit.Truncate(string(entry.GetPath())), err
}

// settle lays a request over the session's last turn, or else over the sandbox's agent.
func (s *Service) settle(ctx context.Context, box *sandbox.Sandbox, req Request, p *Progress) error {
	if box.DecryptErr != nil {
		return box.DecryptErr
	}
	last, err := s.newest(ctx, box, database.JobFilter{Session: req.Session})
	if err != nil {
		return err
	}
	own := *cmp.Or(box.Agent, &sandbox.Agent{})
	was := own
	if last != nil {
		was = last.Progress.Agent
		p.Permissions = last.Progress.Permissions
	}
	var m image.Manifest
	if err := json.Unmarshal(box.Manifest, &m); err != nil && len(box.Manifest) > 0 {
		return err
	}
	h, err := s.Catalogue.Find(cmp.Or(req.Agent.Harness, was.Harness, append(m.Harnesses, "")[0]))
	if err != nil {
		return err
	} else if h.Installs() && !slices.Contains(m.Harnesses, h.Name) {
		return errdefs.New(errdefs.Conflict, "the sandbox does not have %s", h.Title).WithHint("create one with `--harness %s`, or run a program that it has as acp:COMMAND", h.Name)
	}
	if h.Name != was.Harness { // a model's name means nothing to another harness
		was = (sandbox.Agent{MCP: own.MCP})
		if h.Name == own.Harness {
			was = own
		}
	}
	p.Agent = sandbox.Agent{Harness: h.Name, Model: cmp.Or(req.Agent.Model, was.Model), BaseURL: cmp.Or(req.Agent.BaseURL, was.BaseURL), MCP: was.MCP}
	if req.Agent.MCP != nil {
		p.Agent.MCP = req.Agent.MCP
	}
	p.Permissions = cmp.Or(req.Permissions, p.Permissions, paddock.PermissionsAllow)
	p.Timeout = cmp.Or(req.Timeout, defaultTimeout)
	p.Prompt = strings.ToValidUTF8(req.Prompt[:min(len(req.Prompt), 1000)], "")
	usable := func(p *catalog.Provider) bool { return hasKey(box, p) }
	if provider := h.Choose(p.Agent, func(p *catalog.Provider) bool { return usable(p) && cmp.Or(was.Provider, p.Name) == p.Name }, usable); provider != nil {
		p.Agent.Provider = provider.Name
		if p.Agent.BaseURL == "" && !usable(provider) {
			return errdefs.New(errdefs.Conflict, "the sandbox has no key for the models of %s", provider.Name).WithHint("grant one with `paddock secret grant %s %s`", box.ID, provider.Secret)
		}
	}
	return nil
}

func hasKey(box *sandbox.Sandbox, p *catalog.Provider) bool {
	return box.Env[p.Secret] != "" || slices.ContainsFunc(box.Network.Grants, func(g sandbox.Grant) bool { return g.Variable == p.Secret })
}
