package api

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) addAdminRoutes() {
	handle(s, s.getServer,
		newRoute("GET /v1/server", "get-server", "Get the server's version, limits and warm pools"))
	handle(s, s.shutDown,
		newRoute("POST /v1/server/shutdown", "shut-down", "Pause every sandbox, and then stop the server"))
}

func (s *server) getServer(ctx context.Context, _ *none) (*response[paddock.ServerInfo], error) {
	capacity, err := s.Lifecycle.Capacity(ctx, caller(ctx))
	return respond(s.serverInfo, capacity, err)
}

type shutDownInput struct {
	Force bool `query:"force" doc:"Stops the sandboxes without saving them. Each sandbox later resumes from its latest snapshot."`
}

func (s *server) shutDown(ctx context.Context, in *shutDownInput) (*response[paddock.ShutdownResult], error) {
	stopped, paused, err := s.Lifecycle.Shutdown(ctx, caller(ctx), in.Force)
	if err != nil {
		return nil, err
	}
	s.Stop()
	return respondWith(paddock.ShutdownResult{Stopped: stopped, Paused: paused}, nil)
}

func (s *server) serverInfo(capacity lifecycle.Capacity) paddock.ServerInfo {
	info := paddock.ServerInfo{
		Version:          s.Version,
		MaxSandboxes:     capacity.MaxSandboxes,
		MaxCPUs:          capacity.Largest.CPUs,
		MaxMemory:        paddock.Size(capacity.Largest.Memory),
		Enforcement:      paddock.Enforcement(capacity.Enforcement),
		DefaultIsolation: string(capacity.DefaultIsolation),
		Pools:            []paddock.Pool{},
	}
	for _, pool := range capacity.Pools {
		info.Pools = append(info.Pools, paddock.Pool{
			Template:  pool.Template,
			Isolation: string(pool.Isolation),
			CPUs:      pool.Resources.CPUs,
			Memory:    paddock.Size(pool.Resources.Memory),
			Disk:      paddock.Size(pool.Resources.Disk),
			Ready:     pool.Ready,
			Size:      pool.Size,
		})
	}
	return info
}
