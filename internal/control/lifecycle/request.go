package lifecycle

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// This file has every place in the control plane that lists the settings of a create. A new plain setting needs a line
// in Request, RequestOf, newRecord and plainSettings.

// Request describes a new sandbox. Every field is optional.
type Request struct {
	Name      string
	Template  string
	Isolation sandbox.Isolation
	Resources sandbox.Resources
	// MaxBackground is how many background commands may run at once.
	MaxBackground int
	Labels        map[string]string
	Env           map[string]string

	TTL       time.Duration
	OnExpire  sandbox.Expiry
	Ephemeral bool
	// Idle is how long the sandbox may be idle before it pauses. Nil means the default, and zero means for ever.
	Idle *time.Duration

	// From is a snapshot to start from, and FilesOnly leaves out its processes.
	From      string
	FilesOnly bool

	Network network.Change
	// Mounts name their volumes by ID or name.
	Mounts []sandbox.Mount
	// Git is the URL of a repository to clone, and Ref is what to check out.
	Git string
	Ref string
	// Agent is the coding agent that the sandbox is for, if any.
	Agent *sandbox.Agent

	// Only the E2B API sets the rest.
	Renewal    *sandbox.Renewal
	Ingress    *sandbox.Ingress
	IDVariable string
}

// RequestOf translates a request from its form in the API.
func RequestOf(req paddock.CreateRequest) Request {
	r := Request{
		Name:      req.Name,
		Template:  req.Template,
		Isolation: sandbox.Isolation(req.Isolation),
		Resources: sandbox.Resources{
			CPUs:      req.CPUs,
			Memory:    int64(req.Memory),
			Disk:      int64(req.Disk),
			Processes: req.Processes,
		},
		MaxBackground: req.MaxBackground,
		Labels:        req.Labels,
		Env:           req.Env,
		TTL:           time.Duration(req.TTL),
		OnExpire:      sandbox.Expiry(req.OnExpire),
		Ephemeral:     req.Ephemeral,
		Idle:          (*time.Duration)(req.Idle),
		From:          req.From,
		FilesOnly:     req.FilesOnly,
		Git:           req.Git,
		Ref:           req.Ref,
		Network: network.Change{
			Allow:  req.Allow,
			Deny:   req.Deny,
			Grant:  req.Secrets,
			Budget: BudgetOf(req.Budget),
		},
	}
	for _, mount := range req.Volumes {
		r.Mounts = append(r.Mounts, sandbox.Mount{Volume: mount.Volume, Path: mount.Path, ReadOnly: mount.ReadOnly})
	}
	if agent := AgentOf(req.AgentSettings); !isEmpty(reflect.ValueOf(agent)) {
		r.Agent = &agent
	}
	return r
}

// AgentOf translates a coding agent's settings from their form in the API.
func AgentOf(settings paddock.AgentSettings) sandbox.Agent {
	agent := sandbox.Agent{Harness: settings.Harness, Model: settings.Model, BaseURL: settings.BaseURL}
	for _, server := range settings.MCPServers {
		agent.MCP = append(agent.MCP, sandbox.MCP(server))
	}
	return agent
}

// BudgetOf translates a gateway's budget from its form in the API.
func BudgetOf(budget paddock.Budget) netpolicy.Budget {
	return netpolicy.Budget{
		Connections: budget.MaxConnections,
		Names:       budget.MaxNames,
		Bandwidth:   int64(budget.MaxBandwidth),
	}
}

// newRecord returns the record of a new sandbox, with the settings that need nothing to be looked up.
func (r Request) newRecord(ctx context.Context, caller *apikey.Key) *sandbox.Sandbox {
	id := idempotency.ID(ctx, ids.Sandbox)
	box := &sandbox.Sandbox{
		ID:            id,
		Team:          caller.Team,
		Key:           caller.ID,
		State:         sandbox.Starting,
		Epoch:         1,
		Version:       1,
		History:       sandbox.History{Lineage: id},
		Network:       sandbox.Network{Ceilings: caller.Ceilings},
		Name:          r.Name,
		Labels:        r.Labels,
		Env:           r.Env,
		Mounts:        slices.Clone(r.Mounts),
		MaxBackground: cmp.Or(r.MaxBackground, sandbox.DefaultBackground),
		Ephemeral:     r.Ephemeral,
		OnExpire:      cmp.Or(r.OnExpire, sandbox.ExpirePause),
		Idle:          sandbox.DefaultIdle,
		Renewal:       r.Renewal,
		Ingress:       r.Ingress,
		IDVariable:    r.IDVariable,
	}
	if r.Idle != nil {
		box.Idle = *r.Idle
	}
	if r.Ephemeral {
		box.OnExpire = cmp.Or(r.OnExpire, sandbox.ExpireDelete)
	}
	return box
}

// setting is a value of a sandbox, under the name that an error message gives it.
type setting struct {
	name  string
	value any
}

// plainSettings lists the settings that must simply be equal, for a create to return an existing sandbox of its name.
func plainSettings(box *sandbox.Sandbox) []setting {
	return []setting{
		{"number of CPUs", box.Resources.CPUs},
		{"memory", byteSize(box.Resources.Memory)},
		{"disk", byteSize(box.Resources.Disk)},
		{"limit on processes", box.Resources.Processes},
		{"limit on background commands", box.MaxBackground},
		{"list of volumes", strings.Join(mountsOf(box), ", ")},
		{"ephemeral setting", box.Ephemeral},
		{"action on expiry", box.OnExpire},
	}
}

// hasOnlyName reports whether the request asks for no more than "the sandbox of this name".
func (r Request) hasOnlyName() bool {
	r.Name = ""
	return isEmpty(reflect.ValueOf(r))
}

// isEmpty is like IsZero, but takes an empty map or slice for a nil one.
func isEmpty(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Map, reflect.Slice:
		return value.Len() == 0
	case reflect.Struct:
		for i := range value.NumField() {
			if !isEmpty(value.Field(i)) {
				return false
			}
		}
		return true
	default:
		return value.IsZero()
	}
}
