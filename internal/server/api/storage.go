package api

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (s *server) addStorageRoutes() {
	handle(s, s.getStorage,
		newRoute("GET /v1/storage", "get-storage", "Get the schedule of automatic snapshots, and how much is stored"))
	handle(s, s.checkStorage,
		newRoute("POST /v1/storage/check", "check-storage", "Verify every snapshot by reading it"))
	handle(s, s.collectStorage,
		newRoute("POST /v1/storage/collect", "collect-storage", "Free unused storage immediately"))
}

func (s *server) getStorage(ctx context.Context, _ *none) (*response[paddock.StorageInfo], error) {
	status, err := s.Snapshots.Status(ctx, caller(ctx))
	return respond(storageInfo, status, err)
}

type checkStorageInput struct {
	Quick bool `query:"quick" doc:"Checks only that the snapshots' data exists, without reading all of it"`
}

func (s *server) checkStorage(ctx context.Context, in *checkStorageInput) (*response[paddock.StorageReport], error) {
	report, err := s.Snapshots.Check(ctx, caller(ctx), in.Quick)
	return respond(storageReportInfo, report, err)
}

func (s *server) collectStorage(ctx context.Context, _ *none) (*response[paddock.Collected], error) {
	result, err := s.Snapshots.Collect(ctx, caller(ctx))
	return respond(collectedInfo, result, err)
}

func storageInfo(status snapshots.Status) paddock.StorageInfo {
	info := paddock.StorageInfo{
		Schedule:        convertAll(status.Schedule, tierInfo),
		Retention:       paddock.Duration(status.Retention),
		CheckpointEvery: paddock.Duration(status.CheckpointEvery),
		CheckpointMax:   paddock.Size(status.CheckpointMax),
		Team:            storedInfo(status.Team),
	}
	if status.All != nil {
		info.All = new(storedInfo(*status.All))
	}
	return info
}

func tierInfo(tier snapshot.Tier) paddock.Tier {
	return paddock.Tier{Every: paddock.Duration(tier.Every), For: paddock.Duration(tier.For)}
}

func storedInfo(totals database.StorageTotals) paddock.Stored {
	return paddock.Stored{Snapshots: totals.Snapshots, Packs: totals.Packs, Bytes: paddock.Size(totals.Bytes)}
}

func storageReportInfo(report *snapshots.Report) paddock.StorageReport {
	problemInfo := func(found snapshots.Problem) paddock.StorageProblem { return paddock.StorageProblem(found) }
	return paddock.StorageReport{
		Snapshots: report.Snapshots,
		Packs:     report.Packs,
		Bytes:     paddock.Size(report.Bytes),
		Problems:  convertAll(report.Problems, problemInfo),
		Strays:    nonNil(report.Strays),
	}
}

func collectedInfo(result chunk.CollectResult) paddock.Collected {
	return paddock.Collected{
		Deleted:   result.Deleted,
		Rewritten: result.Rewritten,
		Freed:     paddock.Size(max(result.Freed, 0)),
	}
}
