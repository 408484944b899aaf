package server

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// DefaultGPUMaxTime is the longest that one command may have a GPU.
const DefaultGPUMaxTime = 24 * time.Hour

func (a *assembly) turns() jobs.Book[agents.Progress, paddock.TurnEvent] {
	return jobs.Book[agents.Progress, paddock.TurnEvent]{Desk: a.desk, Kind: agents.Kind}
}

// jobs makes the use cases that go on by themselves, and resumes what an earlier server left of them.
func (a *assembly) jobs(ctx context.Context) error {
	a.Agents = &agents.Service{Book: a.turns(), Store: a.db, Catalogue: a.catalogue, Sandboxes: a.Sandboxes, History: a.History, Log: a.Log}
	a.Batches = &batches.Service{
		Book:  jobs.Book[batches.Progress, paddock.TaskResult]{Desk: a.desk, Kind: batches.Kind},
		Store: a.db, Keys: a.Access, Sandboxes: a.Sandboxes, Commands: a.Commands, Files: a.Files, Agents: a.Agents, Volumes: a.Volumes, History: a.History,
		Log: a.Log, Prices: a.config.Prices,
	}
	a.GPUs = &gpus.Service{
		Book:  jobs.Book[gpus.Progress, paddock.LeaseOutput]{Desk: a.desk, Kind: gpus.Kind},
		Store: a.db, Sandboxes: a.Sandboxes, Commands: a.Commands, Files: a.Files, Devices: a.config.GPUs, MaxTime: cmp.Or(a.config.GPUMaxTime, DefaultGPUMaxTime),
	}
	a.background.Go(a.desk.Wait)
	a.background.Go(func() { a.Replicas.RunAsLeader(ctx, a.Usage.Run) })
	return cmp.Or(a.Agents.Resume(), a.Batches.Resume(), a.GPUs.Resume())
}
