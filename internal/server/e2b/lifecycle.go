package e2b

import (
	"cmp"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

type (
	connectRequest struct {
		size
		Timeout *seconds `json:"timeout"`
		Memory  *bool    `json:"memory"`
		// AutoPause is as the sandbox already has it, or is refused.
		AutoPause *bool `json:"autoPause"`
	}
	pauseRequest struct {
		Memory *bool `json:"memory"`
		// A pause always fails if the guest does not answer.
		RequireHealthyGuest bool `json:"requireHealthyGuest"`
	}
	timeoutRequest struct {
		Timeout *seconds `json:"timeout"`
	}
	refreshRequest struct {
		Duration *seconds `json:"duration"`
	}
	retentionRequest struct {
		Retention *seconds `json:"pausedRetentionSeconds"`
	}
	forkRequest struct {
		timeoutRequest
		Count *int `json:"count"`
	}
)

func (s *server) lifecycleRoutes() {
	const one = "/sandboxes/{sandbox}"
	route(s, "POST /v2"+one+"/connect", http.StatusOK, s.connect)
	route(s, "POST "+one+"/connect", http.StatusOK, s.connect)
	route(s, "POST "+one+"/resume", http.StatusCreated, s.connect)
	route(s, "POST "+one+"/pause", http.StatusNoContent, s.pause)
	route(s, "POST "+one+"/fork", http.StatusCreated, s.fork)
	route(s, "POST "+one+"/timeout", http.StatusNoContent, func(c *call, in *timeoutRequest) (any, error) {
		if in.Timeout == nil {
			return nil, errdefs.New(errdefs.Invalid, "the timeout is missing").WithHint("give it in seconds")
		} else if _, err := s.running(c); err != nil {
			return nil, err
		}
		_, err := s.Lifecycle.Edit(c.Context(), c.key, c.target().Ref, lifecycle.Change{TTL: new(in.Timeout.or(0))})
		return nil, err
	})
	route(s, "POST "+one+"/refreshes", http.StatusNoContent, func(c *call, in *refreshRequest) (any, error) {
		_, err := s.running(c)
		if err == nil {
			_, err = s.Lifecycle.Resume(c.Context(), c.target(), lifecycle.ResumeRequest{TTL: new(in.Duration.or(oldTimeout)), AtLeast: true})
		}
		return nil, err
	})
	route(s, "PUT "+one+"/paused-retention", http.StatusNoContent, func(c *call, in *retentionRequest) (any, error) {
		_, err := s.Lifecycle.Edit(c.Context(), c.key, c.target().Ref, lifecycle.Change{Retention: new(in.Retention.or(0))})
		return nil, err
	})
	route(s, "DELETE "+one, http.StatusNoContent, func(c *call, _ *none) (any, error) {
		// A client is told whether there was one to kill.
		if _, err := s.Sandboxes.Get(c.Context(), c.key, c.target().Ref); errdefs.Is(err, errdefs.SandboxNotFound) {
			return nil, err
		}
		return nil, s.Lifecycle.Delete(c.Context(), c.key, c.target().Ref)
	})
}

// running fails for a paused sandbox, which to E2B has no lifetime.
func (s *server) running(c *call) (*sandbox.Sandbox, error) {
	box, err := s.Sandboxes.Get(c.Context(), c.key, c.target().Ref)
	if err == nil && !box.State.Live() {
		err = errdefs.New(errdefs.SandboxNotFound, "the sandbox %s is not running", box.ID).WithHint("connect to it first")
	}
	return box, err
}

func (s *server) connect(c *call, in *connectRequest) (any, error) {
	box, err := s.Sandboxes.Get(c.Context(), c.key, c.target().Ref)
	switch {
	case err != nil:
		return nil, err
	case in.shape().WithDefaults(box.Resources) != box.Resources:
		return nil, unsupported("changing a sandbox's cpuCount or memoryMB", "take a snapshot without its memory, and create one from that")
	case in.AutoPause != nil && *in.AutoPause != (box.OnExpire == sandbox.ExpirePause):
		return nil, unsupported("changing a sandbox's autoPause", "give it when you create one")
	}
	ttl := in.Timeout.or(newTimeout)
	req := lifecycle.ResumeRequest{TTL: &ttl, AtLeast: true, FilesOnly: isFalse(in.Memory)}
	if box.Renewal == nil && box.ExpiresAt.IsZero() {
		req.TTL = nil // it was not made by such a client, and has no lifetime to extend
	}
	if !box.State.Live() {
		c.status = http.StatusCreated
	}
	// With nothing to change, it takes no right to manage the sandbox.
	if box.State != sandbox.Running || box.Expired(time.Now().Add(ttl)) {
		if box, err = s.Lifecycle.Resume(c.Context(), c.target(), req); err != nil {
			return nil, err
		}
	}
	return s.connection(c, box)
}

func (s *server) pause(c *call, in *pauseRequest) (any, error) {
	box, err := s.Sandboxes.Get(c.Context(), c.key, c.target().Ref)
	if err != nil {
		return nil, err
	} else if box.State == sandbox.Paused {
		return nil, errdefs.New(errdefs.Conflict, "the sandbox is paused already")
	}
	pause := s.Lifecycle.Pause
	if isFalse(in.Memory) {
		pause = s.Lifecycle.PauseFiles
	}
	// Clients take any conflict for a sandbox that was paused already.
	if _, err = pause(c.Context(), c.target()); err != nil && middleware.Status(errdefs.From(err).Code) == http.StatusConflict {
		err = errdefs.New(errdefs.Invalid, "%v", err)
	}
	return nil, err
}

func (s *server) fork(c *call, in *forkRequest) (any, error) {
	req := lifecycle.ForkRequest{Count: *cmp.Or(in.Count, new(1)), TTL: new(in.Timeout.or(oldTimeout)), Exposed: true}
	if req.Count == 0 {
		return nil, errdefs.New(errdefs.Invalid, "the count is 0").WithHint("ask for at least one")
	}
	children, err := s.Lifecycle.Fork(c.Context(), c.target(), req)
	forks := make([]map[string]*connection, len(children))
	for i := 0; i < len(children) && err == nil; i++ {
		forks[i] = map[string]*connection{}
		forks[i]["sandbox"], err = s.connection(c, children[i])
	}
	return forks, err
}
