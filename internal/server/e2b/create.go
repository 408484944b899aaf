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

// The lifetimes of E2B's two API generations, where a call gives none. A sandbox that traffic wakes has at least the longer.
const oldTimeout, newTimeout = 15 * time.Second, 5 * time.Minute

// seconds is a lifetime.
type seconds uint32

// or is never zero, which here ends a sandbox at once and to the use cases means never.
func (s *seconds) or(otherwise time.Duration) time.Duration {
	if s == nil {
		return otherwise
	}
	return max(time.Duration(*s)*time.Second, time.Millisecond)
}

type (
	size struct {
		CPUs     uint16 `json:"cpuCount"`
		MemoryMB uint32 `json:"memoryMB"`
	}
	mount struct {
		Name string `json:"name"`
		Path string `json:"path"`
	}
	createRequest struct {
		size
		Template string            `json:"templateID"`
		Timeout  *seconds          `json:"timeout"`
		Metadata map[string]string `json:"metadata"`
		Env      map[string]string `json:"envVars"`
		Internet *bool             `json:"allow_internet_access"`
		Network  networkSettings   `json:"network"`
		Mounts   []mount           `json:"volumeMounts"`

		AutoPause       bool     `json:"autoPause"`
		AutoPauseMemory *bool    `json:"autoPauseMemory"`
		Retention       *seconds `json:"pausedRetentionSeconds"`
		AutoResume      struct {
			Enabled bool `json:"enabled"`
		} `json:"autoResume"`

		// Every sandbox is secured, and a client then uses its token by itself.
		Secure bool `json:"secure"`
		// The client starts the gateway that this describes, in a template that has one.
		MCP json.RawMessage `json:"mcp"`
		IAM struct {
			Tokens map[string]json.RawMessage `json:"tokens"`
		} `json:"iam"`
	}
)

func (s size) shape() sandbox.Resources {
	return sandbox.Resources{CPUs: float64(s.CPUs), Memory: int64(s.MemoryMB) << 20}
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }

func (s *server) create(timeout time.Duration) func(*call, *createRequest) (any, error) {
	return func(c *call, in *createRequest) (any, error) {
		req, err := s.request(c.Context(), c.key, in, in.Timeout.or(timeout))
		if err != nil {
			return nil, err
		}
		box, _, err := s.Lifecycle.Create(c.Context(), c.key, req)
		if err != nil {
			return nil, err
		}
		return s.connection(c, box)
	}
}

func (s *server) request(ctx context.Context, key *apikey.Key, in *createRequest, ttl time.Duration) (req lifecycle.Request, err error) {
	if len(in.IAM.Tokens) > 0 {
		return req, unsupported("iam tokens", "store a credential as a secret, and set a header from it")
	} else if in.AutoResume.Enabled && isFalse(in.AutoPauseMemory) {
		return req, errdefs.New(errdefs.Invalid, "autoResume needs the memory that autoPauseMemory leaves out").WithHint("give one of the two")
	}
	req = lifecycle.Request{
		Resources: in.shape(), Labels: in.Metadata, TTL: ttl, OnExpire: sandbox.ExpireDelete, Idle: new(time.Duration),
		Renewal: &sandbox.Renewal{Term: max(ttl, newTimeout), Manual: !in.AutoResume.Enabled, FilesOnly: isFalse(in.AutoPauseMemory), Retention: in.Retention.or(0)},
		Mounts:  each(in.Mounts, func(m mount) sandbox.Mount { return sandbox.Mount{Volume: m.Name, Path: m.Path} }),
		Env:     map[string]string{"E2B_SANDBOX": "true", "E2B_TEMPLATE_ID": in.Template}, IDVariable: "E2B_SANDBOX_ID",
	}
	if in.AutoPause {
		req.OnExpire = sandbox.ExpirePause
	}
	if req.Template, req.From, err = s.source(ctx, key, cmp.Or(in.Template, "base")); err != nil {
		return req, err
	}
	if req.Ingress, err = in.Network.ingress(); err != nil {
		return req, err
	}
	var grants []string
	for _, name := range slices.Sorted(maps.Keys(in.Env)) {
		switch text, secrets, err := s.references(ctx, key, in.Env[name]); {
		case err != nil:
			return req, err
		case len(secrets) == 0:
			req.Env[name] = in.Env[name]
		case slices.Equal(text, []string{"", ""}):
			grants = append(grants, name+"="+secrets[0])
		default:
			return req, unsupported("a secret within a longer variable", "make it the whole value")
		}
	}
	req.Network, err = s.networkChange(ctx, key, in.Network.egress, in.Internet, len(grants) > 0)
	req.Network.Grant = grants
	return req, err
}
