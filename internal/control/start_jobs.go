package control

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
)

// startJobs starts the services whose work continues without a caller, and resumes the jobs of an earlier server.
func (s *Services) startJobs(ctx context.Context) error {
	s.Agents = &agents.Service{
		Jobs:      s.turns(),
		DB:        s.DB,
		Catalog:   s.config.Catalog,
		Planner:   s.Planner,
		Sandboxes: s.Sandboxes,
		Lifecycle: s.Lifecycle,
		Guests:    s.Guests,
		History:   s.History,
		Log:       s.Log,
	}
	s.Batches = &batches.Service{
		Jobs:      batches.NewStore(s.jobManager),
		DB:        s.DB,
		Keys:      s.Auth,
		Sandboxes: s.Sandboxes,
		Lifecycle: s.Lifecycle,
		Commands:  s.Commands,
		Files:     s.Files,
		Agents:    s.Agents,
		Volumes:   s.Volumes,
		Guests:    s.Guests,
		History:   s.History,
		Log:       s.Log,
		Prices:    s.config.Prices,
	}
	s.GPUs = &gpus.Service{
		Jobs:      gpus.NewStore(s.jobManager),
		DB:        s.DB,
		Sandboxes: s.Sandboxes,
		Lifecycle: s.Lifecycle,
		Commands:  s.Commands,
		Files:     s.Files,
		Devices:   s.config.GPUs,
		MaxTime:   s.config.GPUMaxTime,
	}
	s.background.Go(s.jobManager.Wait)
	s.maintain(func() { s.Replicas.RunAsLeader(ctx, s.Usage.Run) })

	if err := s.Agents.Resume(); err != nil {
		return fmt.Errorf("resume the coding agents' turns: %w", err)
	}
	if err := s.Batches.Resume(); err != nil {
		return fmt.Errorf("resume the batches: %w", err)
	}
	if err := s.GPUs.Resume(); err != nil {
		return fmt.Errorf("resume the GPU leases: %w", err)
	}
	return nil
}

// turns gives access to the stored turns of coding agents.
func (s *Services) turns() *agents.Store { return agents.NewStore(s.jobManager) }
