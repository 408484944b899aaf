package api

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/control/usage"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type (
	usageInput struct {
		By      []string  `query:"by" doc:"Any of team, key, sandbox, model, day and hour, with commas between; the default is sandbox"`
		Team    string    `query:"team" doc:"An ID or name, or * for all. The default is the caller's, and any other takes an operator."`
		Key     string    `query:"key" doc:"An ID"`
		Sandbox string    `query:"sandbox" doc:"A name, or an ID that may be a deleted sandbox's"`
		Since   time.Time `query:"since" doc:"From the start of this hour"`
		Until   time.Time `query:"until" doc:"To the end of the hour that began before this"`
	}
	// OfOwner is the path of a call about one quota.
	OfOwner struct {
		Owner string `path:"owner" doc:"A key's ID, or a team's ID or name"`
	}
	setQuotaInput struct {
		OfOwner

		Body paddock.Quota
	}
)

func (s *server) usageRoutes() {
	handle(s, operation("GET /v1/usage", "report-usage", "Report what has been metered, and its cost"),
		func(ctx context.Context, in *usageInput) (*reply[paddock.UsageReport], error) {
			filter := database.UsageFilter{Team: in.Team, Key: in.Key, Sandbox: in.Sandbox, Since: in.Since, Until: in.Until}
			return answer(s.usageReport)(s.Usage.Report(ctx, caller(ctx), filter, in.By))
		})
	handle(s, operation("GET /v1/quotas/{owner}", "get-quota", "Show a team's or a key's quota, and how much of it is taken"),
		func(ctx context.Context, in *OfOwner) (*reply[paddock.QuotaStatus], error) {
			return answer(quotaStatus)(s.Usage.Quota(ctx, caller(ctx), in.Owner))
		})
	handle(s, operation("PUT /v1/quotas/{owner}", "set-quota", "Replace a team's or a key's quota"),
		func(ctx context.Context, in *setQuotaInput) (*reply[paddock.QuotaStatus], error) {
			q := in.Body
			return answer(quotaStatus)(s.Usage.SetQuota(ctx, caller(ctx), in.Owner, metering.Quota{Sandboxes: q.Sandboxes, CPUs: q.CPUs, Memory: int64(q.Memory), Spend: q.Spend, Period: q.Period}))
		})
}

func (s *server) usageReport(r *usage.Report) paddock.UsageReport {
	return paddock.UsageReport{Items: each(r.Rows, usageRow), Total: usageRow(&database.UsageRow{Amounts: r.Total}), Prices: append([]string{}, s.Usage.Prices.Texts...)}
}

func usageRow(r *database.UsageRow) paddock.Metered {
	return paddock.Metered{
		Team: r.Team, TeamName: r.TeamName, Key: r.Key, KeyName: r.KeyName, Sandbox: r.Sandbox, SandboxName: r.SandboxName, Model: r.Model, Start: optionalTime(r.Start),
		Seconds: r.Seconds, CPUSeconds: r.CPU, MemorySeconds: r.Memory, StorageSeconds: r.Storage, GPUSeconds: r.GPU, EgressBytes: r.Egress, Tokens: paddock.Tokens(r.Tokens), Cost: r.Cost,
	}
}

func quotaStatus(s *usage.QuotaStatus) paddock.QuotaStatus {
	info := func(q metering.Quota) paddock.Quota {
		return paddock.Quota{Sandboxes: q.Sandboxes, CPUs: q.CPUs, Memory: paddock.Size(q.Memory), Spend: q.Spend, Period: cmp.Or(s.Period, metering.Month)}
	}
	return paddock.QuotaStatus{Owner: s.Owner, Quota: info(s.Quota.Quota), Used: info(s.Used), Capped: s.SpendCapReached(s.Used)}
}
