package control

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// startJobs starts the services whose work continues without a caller, and resumes the jobs of an earlier server.
func (s *Services) startJobs(ctx context.Context) error {
	s.Agents = &agents.Service{
		Book:      s.turns(),
		Store:     s.DB,
		Catalogue: s.config.Catalog,
		Planner:   s.Planner,
		Sandboxes: s.Sandboxes,
		Lifecycle: s.Lifecycle,
		Guests:    s.Guests,
		History:   s.History,
		Log:       s.Log,
	}
	s.Batches = &batches.Service{
		Book:      jobs.Book[batches.Progress, paddock.TaskResult]{Desk: s.jobManager, Kind: batches.Kind},
		Store:     s.DB,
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
		Book:      jobs.Book[gpus.Progress, paddock.LeaseOutput]{Desk: s.jobManager, Kind: gpus.Kind},
		Store:     s.DB,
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
func (s *Services) turns() jobs.Book[agents.Progress, paddock.TurnEvent] {
	return jobs.Book[agents.Progress, paddock.TurnEvent]{Desk: s.jobManager, Kind: agents.Kind}
}
