package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// The default lifetimes in the two versions of E2B's API.
const (
	defaultTimeoutV1 = 15 * time.Second
	defaultTimeoutV2 = 5 * time.Minute
)

// templateVariable holds the name by which the client asked for the sandbox's template.
const templateVariable = "E2B_TEMPLATE_ID"

// seconds is a lifetime in a request.
type seconds uint32

// or returns the lifetime, or fallback if the request has none. A lifetime of zero becomes a millisecond, because zero
// means "expire at once" to E2B and "never expire" to Paddock.
func (s *seconds) or(fallback time.Duration) time.Duration {
	if s == nil {
		return fallback
	}
	return max(time.Duration(*s)*time.Second, time.Millisecond)
}

type resourceFields struct {
	CPUs     uint16 `json:"cpuCount"`
	MemoryMB uint32 `json:"memoryMB"`
}

func (r resourceFields) resources() sandbox.Resources {
	return sandbox.Resources{CPUs: float64(r.CPUs), Memory: int64(r.MemoryMB) << 20}
}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

type createRequest struct {
	resourceFields

	Template string            `json:"templateID"`
	Timeout  *seconds          `json:"timeout"`
	Metadata map[string]string `json:"metadata"`
	Env      map[string]string `json:"envVars"`
	Internet *bool             `json:"allow_internet_access"`
	Network  networkSettings   `json:"network"`
	Mounts   []volumeMount     `json:"volumeMounts"`

	AutoPause       bool     `json:"autoPause"`
	AutoPauseMemory *bool    `json:"autoPauseMemory"`
	Retention       *seconds `json:"pausedRetentionSeconds"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	// Secure has no effect. Every sandbox needs a token, and clients send one whenever the reply has given them one.
	Secure bool `json:"secure"`
	// MCP needs nothing from the server. The client starts the MCP gateway itself, if the template contains it.
	MCP json.RawMessage `json:"mcp"`
	IAM struct {
		Tokens map[string]json.RawMessage `json:"tokens"`
	} `json:"iam"`
}

func (in *createRequest) validate() error {
	if len(in.IAM.Tokens) > 0 {
		return errIAMTokens()
	}
	if in.AutoResume.Enabled && isFalse(in.AutoPauseMemory) {
		return errdefs.New(errdefs.Invalid, "autoResume needs the sandbox's memory, but autoPauseMemory is false").
			WithHint("leave out one of the two")
	}
	return nil
}

func errIAMTokens() error {
	return errUnsupported("iam tokens", "store the credential as a secret, and set a header from it")
}

func (s *server) createSandbox(defaultTimeout time.Duration) endpoint[createRequest] {
	return func(c *call, in *createRequest) (any, error) {
		if err := in.validate(); err != nil {
			return nil, err
		}
		req := in.lifecycleRequest(in.Timeout.or(defaultTimeout))
		if err := s.completeRequest(c.Context(), c.caller, in, &req); err != nil {
			return nil, err
		}

		box, _, err := s.Lifecycle.Create(c.Context(), c.caller, req)
		if err != nil {
			return nil, err
		}
		return s.newConnection(c, box)
	}
}

// lifecycleRequest translates the fields that need no lookup.
func (in *createRequest) lifecycleRequest(ttl time.Duration) lifecycle.Request {
	onExpire := sandbox.ExpireDelete
	if in.AutoPause {
		onExpire = sandbox.ExpirePause
	}
	return lifecycle.Request{
		Resources: in.resources(),
		Labels:    in.Metadata,
		TTL:       ttl,
		OnExpire:  onExpire,
		Idle:      new(time.Duration(0)), // E2B never pauses a sandbox for being idle
		Renewal: &sandbox.Renewal{
			Term:      max(ttl, defaultTimeoutV2), // the lifetime of a sandbox that traffic has woken
			Manual:    !in.AutoResume.Enabled,
			FilesOnly: isFalse(in.AutoPauseMemory),
			Retention: in.Retention.or(0),
		},
		Mounts: mapSlice(in.Mounts, func(m volumeMount) sandbox.Mount {
			return sandbox.Mount{Volume: m.Name, Path: m.Path}
		}),
		Env:        map[string]string{"E2B_SANDBOX": "true", templateVariable: in.Template},
		IDVariable: "E2B_SANDBOX_ID",
	}
}

// completeRequest adds the template or snapshot, the variables and the network settings to req.
func (s *server) completeRequest(
	ctx context.Context, caller *apikey.Key, in *createRequest, req *lifecycle.Request,
) (err error) {
	req.Template, req.From, err = s.resolveSource(ctx, caller, cmp.Or(in.Template, "base"))
	if err != nil {
		return err
	}
	req.Ingress, err = in.Network.ingress()
	if err != nil {
		return err
	}

	plain, grants, err := s.splitEnv(ctx, caller, in.Env)
	if err != nil {
		return err
	}
	maps.Copy(req.Env, plain)

	req.Network, err = s.networkChange(ctx, caller, in.Network.egressSettings, in.Internet, len(grants) > 0)
	if err != nil {
		return err
	}
	req.Network.Grant = grants
	return nil
}

// splitEnv separates plain variables from those whose value is a secret, which become grants of the form NAME=SECRET.
func (s *server) splitEnv(
	ctx context.Context, caller *apikey.Key, env map[string]string,
) (plain map[string]string, grants []string, err error) {
	plain = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		literals, secretIDs, err := s.parseSecretReferences(ctx, caller, env[name])
		if err != nil {
			return nil, nil, err
		}

		switch {
		case len(secretIDs) == 0:
			plain[name] = env[name]
		case slices.Equal(literals, []string{"", ""}):
			grants = append(grants, name+"="+secretIDs[0])
		default:
			return nil, nil, errUnsupported("a secret within a longer variable", "make the secret the variable's whole value")
		}
	}
	return plain, grants, nil
}
