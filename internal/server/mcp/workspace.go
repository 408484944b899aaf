package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// DefaultTemplate has what run_code needs.
	DefaultTemplate = "code"
	// lease is how long an unnamed sandbox outlives its last use, if its client never says goodbye.
	lease = 24 * paddock.Hour
	// renewal is how much of a lease runs out before it is renewed, so that most calls write nothing.
	renewal = time.Hour
	// buildPatience ends a call before the minute after which many clients give up on it. The build goes on.
	buildPatience = 40 * time.Second
)

// workspace is a client's sandbox. It is found by its name each time, so no server has to remember it, and racing calls make one.
type workspace struct {
	backend Backend
	request paddock.CreateRequest
	// temporary says that the person has not named it, and leased that they have not given it a lifetime either.
	temporary, leased bool
	// given is the person's own request, if that has a name and other settings too. checked says that the sandbox has them.
	given   *paddock.CreateRequest
	checked atomic.Bool
}

// newWorkspace takes the person's settings, and what tells this client from every other.
func newWorkspace(backend Backend, req paddock.CreateRequest, client string) *workspace {
	w := &workspace{backend: backend, temporary: req.Name == "", leased: req.Name == "" && req.TTL == 0}
	if !w.temporary && hasSettings(req) {
		w.given = new(req)
	}
	if req.From == "" {
		req.Template = cmp.Or(req.Template, DefaultTemplate)
	}
	if w.temporary {
		req.Name = fmt.Sprintf("mcp-%.10x", sha256.Sum256([]byte(client)))
		req.TTL = cmp.Or(req.TTL, lease)
		req.OnExpire = cmp.Or(req.OnExpire, "delete")
	}
	w.request = req
	return w
}

// hasSettings reports whether a request says more than a name. It goes by what would be sent, where empty fields are left out.
func hasSettings(req paddock.CreateRequest) bool {
	req.Name = ""
	encoded, err := json.Marshal(req)
	return err != nil || string(encoded) != "{}"
}

// hasCode takes the error of the server's own backend, or of the SDK.
func hasCode(err error, code errdefs.Code) bool {
	return errdefs.Is(err, code) || paddock.ErrorCode(err) == string(code)
}

func absent(err error) bool { return hasCode(err, errdefs.SandboxNotFound) }

// find returns the sandbox if there is one, and renews its lease.
func (w *workspace) find(ctx context.Context) (*paddock.SandboxInfo, error) {
	box, err := w.backend.Find(ctx, w.request.Name)
	if err == nil && w.leased && box.ExpiresAt != nil && time.Until(*box.ExpiresAt) < time.Duration(lease)-renewal {
		err = w.backend.SetLifetime(ctx, box.ID, lease)
	}
	return box, err
}

func (w *workspace) call(ctx context.Context, call paddock.ToolCall, report func(string)) (*paddock.ToolResult, error) {
	if err := w.backend.Reach(ctx); err != nil {
		return nil, err
	}
	box, err := w.find(ctx)
	isNew := absent(err)
	if isNew {
		box, err = w.create(ctx, report)
	} else if err == nil {
		err = w.checkSettings(ctx, box)
	}
	if progress, ok := errors.AsType[stillBuilding](err); ok {
		return failure(string(progress) + ". That takes a few minutes, once. Nothing has been run: tell the user, and make the same call again."), nil
	} else if err != nil {
		return nil, err
	}
	report("Running " + call.Name)
	result, err := w.backend.Call(ctx, box.ID, call)
	if err == nil && isNew {
		result.Content = append(result.Content, paddock.ToolContent{Type: "text", Text: w.introduce(box)})
	}
	return result, err
}

// checkSettings fails if the person gave settings, and the sandbox that already had the name has others.
func (w *workspace) checkSettings(ctx context.Context, box *paddock.SandboxInfo) error {
	if w.given == nil || w.checked.Load() {
		return nil
	}
	req := *w.given
	if req.From == "" {
		req.Template = cmp.Or(req.Template, box.Template)
	}
	// A create compares the settings, and makes nothing while the name is taken.
	_, err := w.backend.Create(ctx, req)
	sameIsolation := req.Isolation == "" || req.Isolation == box.Isolation
	if hasCode(err, errdefs.Forbidden) && sameIsolation {
		err = nil // a key that could not make such a sandbox uses the one that it has been given
	}
	w.checked.Store(err == nil)
	return err
}

// introduce also warns a model whose earlier sandbox has gone.
func (w *workspace) introduce(box *paddock.SandboxInfo) string {
	text := fmt.Sprintf("[This call began a new sandbox, %s, from the template %s.", box.ID, box.Template)
	if len(w.request.Allow) > 0 {
		text += " It may reach: " + strings.Join(w.request.Allow, "; ") + "."
	} else if len(w.request.Secrets) == 0 && w.request.Git == "" {
		text += " It has no network."
	}
	variables := slices.Clone(w.request.Secrets)
	for i, grant := range variables {
		variables[i], _, _ = strings.Cut(grant, "=")
	}
	if len(variables) > 0 {
		text += " Its secrets are in: $" + strings.Join(variables, ", $") + "."
	}
	return text + "]"
}

// stillBuilding says how far a template is.
type stillBuilding string

func (s stillBuilding) Error() string { return string(s) }

func (w *workspace) create(ctx context.Context, report func(string)) (*paddock.SandboxInfo, error) {
	report("Starting the sandbox")
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() {
		for began := time.Now(); w.request.From == ""; {
			select {
			case <-time.After(firstProgress / 2):
			case <-ctx.Done():
				return
			}
			t, err := w.backend.Template(ctx, w.request.Template)
			if err != nil || t.State == "ready" {
				return
			} else if t.Progress == nil {
				continue
			}
			state := fmt.Sprintf("The template %s is being built, and is %.0f%% done", t.Name, t.Progress.Percent)
			report(state)
			if time.Since(began) >= buildPatience {
				cancel(stillBuilding(state))
			}
		}
	})
	box, err := w.backend.Create(ctx, w.request)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return box, err
}

// end deletes a sandbox that nobody has named. The server then deletes the model's forks and snapshots.
func (w *workspace) end(ctx context.Context) error {
	if !w.temporary {
		return nil
	}
	box, err := w.backend.Find(ctx, w.request.Name)
	if err == nil {
		err = w.backend.Delete(ctx, box.ID)
	}
	if absent(err) {
		return nil
	}
	return err
}
