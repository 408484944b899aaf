package sandboxes

import (
	"time"

	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// RequestOf reads a request as the API takes it, which is also how a batch stores it.
func RequestOf(req paddock.CreateRequest) Request {
	r := Request{
		Name: req.Name, Template: req.Template, Isolation: sandbox.Isolation(req.Isolation),
		Resources:  sandbox.Resources{CPUs: req.CPUs, Memory: int64(req.Memory), Disk: int64(req.Disk), Processes: req.Processes},
		Background: req.MaxBackground, Labels: req.Labels, Env: req.Env,
		TTL: time.Duration(req.TTL), OnExpire: sandbox.Expiry(req.OnExpire), Ephemeral: req.Ephemeral,
		Idle: (*time.Duration)(req.Idle), From: req.From, FilesOnly: req.FilesOnly, Git: req.Git, Ref: req.Ref,
		Network: network.Change{Allow: req.Allow, Deny: req.Deny, Grant: req.Secrets, Budget: BudgetOf(req.Budget)},
	}
	for _, m := range req.Volumes {
		r.Mounts = append(r.Mounts, sandbox.Mount{Volume: m.Volume, Path: m.Path, ReadOnly: m.ReadOnly})
	}
	if a := AgentOf(req.AgentSettings); a.Harness+a.Model+a.BaseURL != "" || len(a.MCP) > 0 {
		r.Agent = &a
	}
	return r
}

// AgentOf reads an agent's settings as the API takes them.
func AgentOf(settings paddock.AgentSettings) sandbox.Agent {
	a := sandbox.Agent{Harness: settings.Harness, Model: settings.Model, BaseURL: settings.BaseURL}
	for _, server := range settings.MCPServers {
		a.MCP = append(a.MCP, sandbox.MCP(server))
	}
	return a
}

// BudgetOf reads a gateway's budget as the API takes it.
func BudgetOf(b paddock.Budget) netpolicy.Budget {
	return netpolicy.Budget{Connections: b.MaxConnections, Names: b.MaxNames, Bandwidth: int64(b.MaxBandwidth)}
}
