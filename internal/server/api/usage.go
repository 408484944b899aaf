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

const quotaPath = "/v1/quotas/{owner}"

// QuotaRef names the owner of a quota in the path.
type QuotaRef struct {
	Owner string `path:"owner" doc:"An API key's ID, or a team's ID or name"`
}

func (s *server) addUsageRoutes() {
	handle(s, s.reportUsage,
		newRoute("GET /v1/usage", "report-usage", "Report metered usage and its cost"))
	handle(s, s.getQuota,
		newRoute("GET "+quotaPath, "get-quota", "Get the quota of a team or API key, and how much of it is in use"))
	handle(s, s.setQuota,
		newRoute("PUT "+quotaPath, "set-quota", "Replace the quota of a team or API key"))
}

type reportUsageInput struct {
	By      []string  `query:"by" doc:"What to group by: any of team, key, sandbox, model, day and hour, separated by commas. The default is sandbox."`
	Team    string    `query:"team" doc:"A team's ID or name, or * for all teams. The default is the caller's team. Any other value requires the operator scope."`
	Key     string    `query:"key" doc:"An API key's ID"`
	Sandbox string    `query:"sandbox" doc:"A sandbox's name or ID. An ID works even after the sandbox has been deleted."`
	Since   time.Time `query:"since" doc:"The start of the report, rounded down to a whole hour"`
	Until   time.Time `query:"until" doc:"The end of the report, rounded up to a whole hour"`
}

func (s *server) reportUsage(ctx context.Context, in *reportUsageInput) (*response[paddock.UsageReport], error) {
	filter := database.UsageFilter{Team: in.Team, Key: in.Key, Sandbox: in.Sandbox, Since: in.Since, Until: in.Until}
	report, err := s.Usage.Report(ctx, caller(ctx), filter, in.By)
	return respond(s.usageReportInfo, report, err)
}

func (s *server) getQuota(ctx context.Context, in *QuotaRef) (*response[paddock.QuotaStatus], error) {
	status, err := s.Usage.Quota(ctx, caller(ctx), in.Owner)
	return respond(quotaStatusInfo, status, err)
}

type setQuotaInput struct {
	QuotaRef

	Body paddock.Quota
}

func (s *server) setQuota(ctx context.Context, in *setQuotaInput) (*response[paddock.QuotaStatus], error) {
	quota := metering.Quota{
		Sandboxes: in.Body.Sandboxes,
		CPUs:      in.Body.CPUs,
		Memory:    int64(in.Body.Memory),
		Spend:     in.Body.Spend,
		Period:    in.Body.Period,
	}
	status, err := s.Usage.SetQuota(ctx, caller(ctx), in.Owner, quota)
	return respond(quotaStatusInfo, status, err)
}

func (s *server) usageReportInfo(report *usage.Report) paddock.UsageReport {
	return paddock.UsageReport{
		Items:  convertAll(report.Rows, meteredInfo),
		Total:  meteredInfo(&database.UsageRow{Amounts: report.Total}),
		Prices: nonNil(s.Usage.Prices.Texts),
	}
}

func meteredInfo(row *database.UsageRow) paddock.Metered {
	return paddock.Metered{
		Team:           row.Team,
		TeamName:       row.TeamName,
		Key:            row.Key,
		KeyName:        row.KeyName,
		Sandbox:        row.Sandbox,
		SandboxName:    row.SandboxName,
		Model:          row.Model,
		Start:          optionalTime(row.Start),
		Seconds:        row.Seconds,
		CPUSeconds:     row.CPU,
		MemorySeconds:  row.Memory,
		StorageSeconds: row.Storage,
		GPUSeconds:     row.GPU,
		EgressBytes:    row.Egress,
		Tokens:         paddock.Tokens(row.Tokens),
		Cost:           row.Cost,
	}
}

func quotaStatusInfo(status *usage.QuotaStatus) paddock.QuotaStatus {
	period := cmp.Or(status.Period, metering.Month)
	return paddock.QuotaStatus{
		Owner:  status.Owner,
		Quota:  quotaInfo(status.Quota.Quota, period),
		Used:   quotaInfo(status.Used, period),
		Capped: status.SpendCapReached(status.Used),
	}
}

func quotaInfo(quota metering.Quota, period string) paddock.Quota {
	return paddock.Quota{
		Sandboxes: quota.Sandboxes,
		CPUs:      quota.CPUs,
		Memory:    paddock.Size(quota.Memory),
		Spend:     quota.Spend,
		Period:    period,
	}
}
