package api

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type checkInput struct {
	Quick bool `query:"quick" doc:"Make sure that all is there, without reading it all"`
}

func (s *server) storageRoutes() {
	handle(s, operation("GET /v1/storage", "get-storage", "Show the schedule of snapshots, and how much is stored"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.StorageInfo], error) {
			return answer(storageInfo)(s.Snapshots.Status(ctx, caller(ctx)))
		})
	handle(s, operation("POST /v1/storage/check", "check-storage", "Read every snapshot back"),
		func(ctx context.Context, in *checkInput) (*reply[paddock.StorageReport], error) {
			return answer(func(r *snapshots.Report) paddock.StorageReport {
				return paddock.StorageReport{
					Snapshots: r.Snapshots, Packs: r.Packs, Bytes: paddock.Size(r.Bytes), Strays: append([]string{}, r.Strays...),
					Problems: each(r.Problems, func(p snapshots.Problem) paddock.StorageProblem { return paddock.StorageProblem(p) }),
				}
			})(s.Snapshots.Check(ctx, caller(ctx), in.Quick))
		})
	handle(s, operation("POST /v1/storage/collect", "collect-storage", "Free at once what no snapshot needs"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.Collected], error) {
			return answer(func(c chunk.CollectResult) paddock.Collected {
				return paddock.Collected{Deleted: c.Deleted, Rewritten: c.Rewritten, Freed: paddock.Size(max(c.Freed, 0))}
			})(s.Snapshots.Collect(ctx, caller(ctx)))
		})
}

func storageInfo(status snapshots.Status) paddock.StorageInfo {
	stored := func(s database.StorageTotals) paddock.Stored {
		return paddock.Stored{Snapshots: s.Snapshots, Packs: s.Packs, Bytes: paddock.Size(s.Bytes)}
	}
	info := paddock.StorageInfo{
		Schedule: each(status.Schedule, func(t snapshot.Tier) paddock.Tier {
			return paddock.Tier{Every: paddock.Duration(t.Every), For: paddock.Duration(t.For)}
		}),
		Retention: paddock.Duration(status.Retention), CheckpointEvery: paddock.Duration(status.CheckpointEvery),
		CheckpointMax: paddock.Size(status.CheckpointMax), Team: stored(status.Team),
	}
	if status.All != nil {
		info.All = new(stored(*status.All))
	}
	return info
}
