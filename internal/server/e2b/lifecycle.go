package e2b

import (
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

type connectRequest struct {
	// The resources and AutoPause cannot change. They are accepted only if the sandbox already has them.
	resourceFields

	AutoPause *bool    `json:"autoPause"`
	Timeout   *seconds `json:"timeout"`
	Memory    *bool    `json:"memory"`
}

type pauseRequest struct {
	Memory *bool `json:"memory"`
	// RequireHealthyGuest has no effect, because a pause always fails if the guest does not answer.
	RequireHealthyGuest bool `json:"requireHealthyGuest"`
}

type timeoutRequest struct {
	Timeout *seconds `json:"timeout"`
}

type refreshRequest struct {
	Duration *seconds `json:"duration"`
}

type retentionRequest struct {
	Retention *seconds `json:"pausedRetentionSeconds"`
}

type forkRequest struct {
	Timeout *seconds `json:"timeout"`
	Count   *int     `json:"count"`
}

type forkResult struct {
	Sandbox *connection `json:"sandbox"`
}

func (s *server) addLifecycleRoutes() {
	addRoute(s, "POST /v2/sandboxes/{sandbox}/connect", http.StatusOK, s.connect)
	addRoute(s, "POST /sandboxes/{sandbox}/connect", http.StatusOK, s.connect)
	addRoute(s, "POST /sandboxes/{sandbox}/resume", http.StatusCreated, s.connect)
	addRoute(s, "POST /sandboxes/{sandbox}/pause", http.StatusNoContent, s.pause)
	addRoute(s, "POST /sandboxes/{sandbox}/fork", http.StatusCreated, s.fork)
	addRoute(s, "POST /sandboxes/{sandbox}/timeout", http.StatusNoContent, s.setTimeout)
	addRoute(s, "POST /sandboxes/{sandbox}/refreshes", http.StatusNoContent, s.refresh)
	addRoute(s, "PUT /sandboxes/{sandbox}/paused-retention", http.StatusNoContent, s.setRetention)
	addRoute(s, "DELETE /sandboxes/{sandbox}", http.StatusNoContent, s.kill)
}

// connect resumes a sandbox if necessary, and returns its tokens. It may extend the lifetime, but never shortens it.
func (s *server) connect(c *call, in *connectRequest) (any, error) {
	box, err := s.requestedSandbox(c)
	if err != nil {
		return nil, err
	}
	if err := in.checkUnchanged(box); err != nil {
		return nil, err
	}

	// Resuming needs the scope "manage". Skipping it when nothing would change lets a key without that scope connect.
	ttl := in.Timeout.or(defaultTimeoutV2)
	if box.State == sandbox.Running && !box.Expired(time.Now().Add(ttl)) {
		return s.newConnection(c, box)
	}

	req := lifecycle.ResumeRequest{TTL: &ttl, AtLeast: true, FilesOnly: isFalse(in.Memory)}
	if box.Renewal == nil && box.ExpiresAt.IsZero() {
		req.TTL = nil // the sandbox came from Paddock's own API, and has no lifetime to extend
	}
	if !box.State.Live() {
		c.status = http.StatusCreated
	}
	box, err = s.Lifecycle.Resume(c.Context(), c.target(), req)
	if err != nil {
		return nil, err
	}
	return s.newConnection(c, box)
}

func (in *connectRequest) checkUnchanged(box *sandbox.Sandbox) error {
	if in.resources().WithDefaults(box.Resources) != box.Resources {
		return errUnsupported("changing a sandbox's cpuCount or memoryMB",
			"take a snapshot without memory, and create a new sandbox from it")
	}
	autoPauses := box.OnExpire == sandbox.ExpirePause
	if in.AutoPause != nil && *in.AutoPause != autoPauses {
		return errUnsupported("changing a sandbox's autoPause", "set it when you create the sandbox")
	}
	return nil
}

func (s *server) pause(c *call, in *pauseRequest) (any, error) {
	box, err := s.requestedSandbox(c)
	if err != nil {
		return nil, err
	}
	if box.State == sandbox.Paused {
		return nil, errdefs.New(errdefs.Conflict, "the sandbox is already paused")
	}

	pause := s.Lifecycle.Pause
	if isFalse(in.Memory) {
		pause = s.Lifecycle.PauseFiles
	}
	_, err = pause(c.Context(), c.target())
	if err != nil && middleware.Status(errdefs.From(err).Code) == http.StatusConflict {
		// Clients take any 409 to mean that the sandbox was already paused, and would not report the failure.
		return nil, errdefs.New(errdefs.Invalid, "%v", err)
	}
	return nil, err
}

func (s *server) fork(c *call, in *forkRequest) (any, error) {
	req := lifecycle.ForkRequest{Count: 1, TTL: new(in.Timeout.or(defaultTimeoutV1)), Exposed: true}
	if in.Count != nil {
		req.Count = *in.Count
	}
	if req.Count == 0 {
		return nil, errdefs.New(errdefs.Invalid, "the count is 0").WithHint("ask for at least one fork")
	}

	children, err := s.Lifecycle.Fork(c.Context(), c.target(), req)
	if err != nil {
		return nil, err
	}
	results := make([]forkResult, len(children))
	for i, child := range children {
		results[i].Sandbox, err = s.newConnection(c, child)
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

// setTimeout replaces a sandbox's lifetime, counted from now.
func (s *server) setTimeout(c *call, in *timeoutRequest) (any, error) {
	if in.Timeout == nil {
		return nil, errdefs.New(errdefs.Invalid, "the timeout is missing").WithHint("give it in seconds")
	}
	if err := s.checkRunning(c); err != nil {
		return nil, err
	}
	_, err := s.Lifecycle.Edit(c.Context(), c.caller, c.sandboxRef(), lifecycle.Change{TTL: new(in.Timeout.or(0))})
	return nil, err
}

// refresh extends a sandbox's lifetime, and never shortens it.
func (s *server) refresh(c *call, in *refreshRequest) (any, error) {
	if err := s.checkRunning(c); err != nil {
		return nil, err
	}
	req := lifecycle.ResumeRequest{TTL: new(in.Duration.or(defaultTimeoutV1)), AtLeast: true}
	_, err := s.Lifecycle.Resume(c.Context(), c.target(), req)
	return nil, err
}

// checkRunning fails for a paused sandbox, which on E2B has no lifetime to change.
func (s *server) checkRunning(c *call) error {
	box, err := s.requestedSandbox(c)
	if err != nil {
		return err
	}
	if !box.State.Live() {
		return errdefs.New(errdefs.SandboxNotFound, "the sandbox %s is not running", box.ID).
			WithHint("connect to it first")
	}
	return nil
}

func (s *server) setRetention(c *call, in *retentionRequest) (any, error) {
	change := lifecycle.Change{Retention: new(in.Retention.or(0))}
	_, err := s.Lifecycle.Edit(c.Context(), c.caller, c.sandboxRef(), change)
	return nil, err
}

func (s *server) kill(c *call, _ *empty) (any, error) {
	// Clients tell their caller whether the sandbox existed, which Delete does not always report.
	if _, err := s.requestedSandbox(c); errdefs.Is(err, errdefs.SandboxNotFound) {
		return nil, err
	}
	return nil, s.Lifecycle.Delete(c.Context(), c.caller, c.sandboxRef())
}
