package api

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type shutdownInput struct {
	Force bool `query:"force" doc:"Save nothing: each sandbox will go back to its newest snapshot"`
}

func (s *server) serverRoutes() {
	handle(s, operation("GET /v1/server", "get-server", "Show the server's version, limits and pools"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.ServerInfo], error) {
			return answer(s.serverInfo)(s.Lifecycle.Capacity(ctx, caller(ctx)))
		})
	handle(s, operation("POST /v1/server/shutdown", "shut-down", "Pause every sandbox, and then end the server"),
		func(ctx context.Context, in *shutdownInput) (*reply[paddock.ShutdownResult], error) {
			stopped, paused, err := s.Lifecycle.Shutdown(ctx, caller(ctx), in.Force)
			if err == nil {
				s.Stop()
			}
			return &reply[paddock.ShutdownResult]{Body: paddock.ShutdownResult{Stopped: stopped, Paused: paused}}, err
		})
}

func (s *server) serverInfo(c lifecycle.Capacity) paddock.ServerInfo {
	info := paddock.ServerInfo{
		Version: s.Version, MaxSandboxes: c.MaxSandboxes, MaxCPUs: c.Largest.CPUs, MaxMemory: paddock.Size(c.Largest.Memory),
		Enforcement: paddock.Enforcement(c.Enforcement), DefaultIsolation: string(c.DefaultIsolation), Pools: []paddock.Pool{},
	}
	for _, pool := range c.Pools {
		info.Pools = append(info.Pools, paddock.Pool{
			Template: pool.Template, Isolation: string(pool.Isolation), CPUs: pool.Resources.CPUs, Memory: paddock.Size(pool.Resources.Memory), Disk: paddock.Size(pool.Resources.Disk),
			Ready: pool.Ready, Size: pool.Size,
		})
	}
	return info
}
