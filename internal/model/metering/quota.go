package metering

import (
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// The periods over which a spend cap can be counted. The default is Month.
const (
	Day   = "day"
	Month = "month"
	Total = "total"
)

// cpuTolerance absorbs the rounding error in a sum of fractional CPU counts.
const cpuTolerance = 1e-9

// Quota limits the running sandboxes and the spend of a team or an API key. Zero means no limit. The same type also
// reports how much of a quota is in use. It is a stored format: add fields, but never rename a key.
type Quota struct {
	Sandboxes int     `json:"sandboxes,omitempty"`
	CPUs      float64 `json:"cpus,omitempty"`
	Memory    int64   `json:"memory,omitempty"`
	Spend     float64 `json:"spend,omitempty"`
	Period    string  `json:"period,omitempty"`
}

// Validate checks a quota that a user has supplied.
func (q Quota) Validate() error {
	if q.Sandboxes < 0 || q.Memory < 0 || !isFiniteAndNotNegative(q.CPUs) || !isFiniteAndNotNegative(q.Spend) {
		return errdefs.New(errdefs.Invalid, "a quota cannot be negative").WithHint("use 0 for no limit")
	}
	switch q.Period {
	case "", Day, Month, Total:
		return nil
	default:
		return errdefs.New(errdefs.Invalid, "%.40q is not a period", q.Period).
			WithHint("choose %s, %s or %s", Day, Month, Total)
	}
}

// PeriodStart returns when the spend cap's current period began. Days and months are in UTC.
func (q Quota) PeriodStart(now time.Time) time.Time {
	year, month, day := now.UTC().Date()
	switch q.Period {
	case Total:
		return time.Time{}
	case Day:
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	default:
		return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	}
}

// SpendCapReached reports whether the quota has a spend cap, and the usage has reached it.
func (q Quota) SpendCapReached(used Quota) bool { return q.Spend > 0 && used.Spend >= q.Spend }

// Enforce returns an error if the usage exceeds the quota. used must include the sandboxes that are about to start.
// owner is the ID of the team or the API key.
func (q Quota) Enforce(owner string, used Quota) error {
	if q.SpendCapReached(used) {
		return errdefs.New(errdefs.SpendCap,
			"%s has reached its spend cap of %g%s", describeOwner(owner), q.Spend, q.periodSuffix()).
			WithHint("its sandboxes are paused and no data is lost; raise the cap with `paddock quota set %s --spend`", owner)
	}

	var limit string
	switch {
	case q.Sandboxes > 0 && used.Sandboxes > q.Sandboxes:
		limit = fmt.Sprint(q.Sandboxes, " sandboxes")
	case q.CPUs > 0 && used.CPUs > q.CPUs+cpuTolerance:
		limit = fmt.Sprint(q.CPUs, " CPUs")
	case q.Memory > 0 && used.Memory > q.Memory:
		limit = sandbox.FormatBytes(q.Memory) + " of memory"
	default:
		return nil
	}
	return errdefs.New(errdefs.QuotaExceeded, "%s may have %s running at once", describeOwner(owner), limit).
		WithHint("pause or delete a sandbox, or check the quota with `paddock quota show %s`", owner).
		WithRetryAfter(5 * time.Second)
}

func describeOwner(owner string) string {
	if ids.Is(ids.Key, owner) {
		return "the API key " + owner
	}
	return "the team"
}

// periodSuffix returns the words that follow the amount of the spend cap in a message.
func (q Quota) periodSuffix() string {
	switch q.Period {
	case Day:
		return " a day"
	case Month, "":
		return " a month"
	default:
		return ""
	}
}

// NoPricesError returns the error for a cost limit on a server where everything is free. limit names that limit, as in
// "the budget".
func NoPricesError(limit string) error {
	return errdefs.New(errdefs.Invalid, "the server has no prices, so %s would never be reached", limit).
		WithHint("the operator can set prices with `paddock serve --price`")
}
