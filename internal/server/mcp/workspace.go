package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// DefaultTemplate is the template of a client's sandbox. It has the interpreters that the run_code tool needs.
	DefaultTemplate = "code"

	// defaultLifetime is how long an unnamed sandbox outlives its last use, if its client never ends the session.
	defaultLifetime = 24 * paddock.Hour
	// renewalInterval is how much of that lifetime passes before it is renewed, so that most calls write nothing.
	renewalInterval = time.Hour

	// buildWaitTimeout is how long a call waits for a template's build, which then continues in the background. Many
	// clients abandon a call after a minute.
	buildWaitTimeout = 40 * time.Second
	// buildPollInterval lets the first progress notification describe the build.
	buildPollInterval = progressDelay / 2
)

// workspace is a client's sandbox, which is created by the first tool call. Every call looks the sandbox up by name, so
// no server has to remember it, and concurrent calls cannot create two sandboxes.
type workspace struct {
	backend Backend
	// request creates the sandbox. It always has a name.
	request paddock.CreateRequest
	// temporary is true if the user has not named the sandbox, which is then deleted when the session ends.
	temporary bool
	// renewable is true if the user has given neither a name nor a lifetime. Using the sandbox then renews its lifetime.
	renewable bool

	// userRequest is the user's own request, if it has both a name and other settings. An existing sandbox with that name
	// must have those settings, and settingsChecked records that it does.
	userRequest     *paddock.CreateRequest
	settingsChecked atomic.Bool
}

// newWorkspace takes the user's settings, and an ID that distinguishes the client from every other client.
func newWorkspace(backend Backend, req paddock.CreateRequest, clientID string) *workspace {
	w := &workspace{
		backend:   backend,
		temporary: req.Name == "",
		renewable: req.Name == "" && req.TTL == 0,
	}
	if !w.temporary && hasSettings(req) {
		w.userRequest = new(req)
	}

	if req.From == "" {
		req.Template = cmp.Or(req.Template, DefaultTemplate)
	}
	if w.temporary {
		req.Name = fmt.Sprintf("mcp-%.10x", sha256.Sum256([]byte(clientID)))
		req.TTL = cmp.Or(req.TTL, defaultLifetime)
		req.OnExpire = cmp.Or(req.OnExpire, "delete")
	}
	w.request = req
	return w
}

// hasSettings reports whether a request has more than a name. It checks the JSON, which omits every empty field.
func hasSettings(req paddock.CreateRequest) bool {
	req.Name = ""
	encoded, err := json.Marshal(req)
	return err != nil || string(encoded) != "{}"
}

// hasCode checks the code of an error from either kind of Backend: the server's own services, or the SDK.
func hasCode(err error, code errdefs.Code) bool {
	return errdefs.Is(err, code) || paddock.ErrorCode(err) == string(code)
}

func isSandboxNotFound(err error) bool { return hasCode(err, errdefs.SandboxNotFound) }

// callTool calls a tool in the sandbox, which it creates if necessary. It describes each stage to reportProgress.
func (w *workspace) callTool(
	ctx context.Context, call paddock.ToolCall, reportProgress func(string),
) (*paddock.ToolResult, error) {
	if err := w.backend.EnsureServer(ctx); err != nil {
		return nil, err
	}

	box, created, err := w.findOrCreate(ctx, reportProgress)
	if building, ok := errors.AsType[*stillBuildingError](err); ok {
		return errorResult(building.status + ". The build takes a few minutes, and happens only once. " +
			"Nothing has been run: tell the user, and make the same call again."), nil
	}
	if err != nil {
		return nil, err
	}

	reportProgress("Running " + call.Name)
	result, err := w.backend.Call(ctx, box.ID, call)
	if err != nil {
		return nil, err
	}
	if created {
		result.Content = append(result.Content, paddock.ToolContent{Type: "text", Text: w.newSandboxNotice(box)})
	}
	return result, nil
}

func (w *workspace) findOrCreate(
	ctx context.Context, reportProgress func(string),
) (box *paddock.SandboxInfo, created bool, err error) {
	box, err = w.findAndRenew(ctx)
	if isSandboxNotFound(err) {
		box, err = w.create(ctx, reportProgress)
		return box, true, err
	}
	if err != nil {
		return nil, false, err
	}
	return box, false, w.checkSettings(ctx, box)
}

// findAndRenew returns the sandbox, and renews its lifetime if that is due.
func (w *workspace) findAndRenew(ctx context.Context) (*paddock.SandboxInfo, error) {
	box, err := w.backend.Find(ctx, w.request.Name)
	if err != nil {
		return nil, err
	}
	if !w.renewable || box.ExpiresAt == nil {
		return box, nil
	}

	elapsed := time.Duration(defaultLifetime) - time.Until(*box.ExpiresAt)
	if elapsed > renewalInterval {
		if err := w.backend.SetLifetime(ctx, box.ID, defaultLifetime); err != nil {
			return nil, err
		}
	}
	return box, nil
}

// checkSettings fails if the existing sandbox has other settings than those that the user gave with its name.
func (w *workspace) checkSettings(ctx context.Context, box *paddock.SandboxInfo) error {
	if w.userRequest == nil || w.settingsChecked.Load() {
		return nil
	}
	req := *w.userRequest
	if req.From == "" {
		req.Template = cmp.Or(req.Template, box.Template)
	}

	// While the name is taken, a create only compares the settings.
	_, err := w.backend.Create(ctx, req)
	sameIsolation := req.Isolation == "" || req.Isolation == box.Isolation
	if hasCode(err, errdefs.Forbidden) && sameIsolation {
		err = nil // a key that may not create such a sandbox can still use the existing sandbox
	}
	w.settingsChecked.Store(err == nil)
	return err
}

// newSandboxNotice describes a new sandbox to the model. It also warns a model whose earlier sandbox has expired.
func (w *workspace) newSandboxNotice(box *paddock.SandboxInfo) string {
	notice := fmt.Sprintf("This call began a new sandbox, %s, from the template %s.", box.ID, box.Template)
	switch {
	case len(w.request.Allow) > 0:
		notice += " It can reach: " + strings.Join(w.request.Allow, "; ") + "."
	case len(w.request.Secrets) == 0 && w.request.Git == "":
		notice += " It has no network access."
	}

	var variables []string
	for _, grant := range w.request.Secrets {
		name, _, _ := strings.Cut(grant, "=")
		variables = append(variables, "$"+name)
	}
	if len(variables) > 0 {
		notice += " Its secrets are in: " + strings.Join(variables, ", ") + "."
	}
	return "[" + notice + "]"
}

// stillBuildingError means that a call has stopped waiting for its template's build.
type stillBuildingError struct{ status string }

func (e *stillBuildingError) Error() string { return e.status }

// create creates the sandbox. It returns a *stillBuildingError if the template's build takes too long.
func (w *workspace) create(ctx context.Context, reportProgress func(string)) (*paddock.SandboxInfo, error) {
	reportProgress("Starting the sandbox")

	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if w.request.From == "" {
		watcher.Go(func() {
			if err := w.watchBuild(ctx, reportProgress); err != nil {
				cancel(err)
			}
		})
	}

	box, err := w.backend.Create(ctx, w.request)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return box, err
}

// watchBuild reports the progress of the template's build, if there is one. Its only error is a *stillBuildingError,
// because the create that runs alongside reports any other problem.
func (w *workspace) watchBuild(ctx context.Context, reportProgress func(string)) error {
	start := time.Now()
	for {
		select {
		case <-time.After(buildPollInterval):
		case <-ctx.Done():
			return nil
		}

		template, err := w.backend.Template(ctx, w.request.Template)
		if err != nil || template.State == "ready" {
			return nil //nolint:nilerr // the create reports the error
		}
		if template.Progress == nil {
			continue
		}

		status := fmt.Sprintf("The template %s is being built, and is %.0f%% done", template.Name, template.Progress.Percent)
		reportProgress(status)
		if time.Since(start) >= buildWaitTimeout {
			return &stillBuildingError{status: status}
		}
	}
}

// close deletes the sandbox if it is temporary. The server then deletes the forks and snapshots that the model made.
func (w *workspace) close(ctx context.Context) error {
	if !w.temporary {
		return nil
	}
	box, err := w.backend.Find(ctx, w.request.Name)
	if err == nil {
		err = w.backend.Delete(ctx, box.ID)
	}
	if isSandboxNotFound(err) {
		return nil
	}
	return err
}
