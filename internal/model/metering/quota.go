package metering

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// The periods of a spend cap.
const (
	Day   = "day"
	Month = "month"
	Total = "total"
)

// Quota bounds a team or a key, or says how much of that is taken. It is a stored format: add, but never rename.
type Quota struct {
	Sandboxes int     `json:"sandboxes,omitempty"`
	CPUs      float64 `json:"cpus,omitempty"`
	Memory    int64   `json:"memory,omitempty"`
	Spend     float64 `json:"spend,omitempty"`
	Period    string  `json:"period,omitempty"`
}

// Validate refuses a quota that its user got wrong.
func (q Quota) Validate() error {
	switch {
	case q.Sandboxes < 0 || q.Memory < 0 || !(q.CPUs >= 0 && q.Spend >= 0) || math.IsInf(q.CPUs+q.Spend, 0):
		return errdefs.New(errdefs.Invalid, "a quota cannot be negative").WithHint("give 0 for no bound")
	case q.Period != "" && q.Period != Day && q.Period != Month && q.Period != Total:
		return errdefs.New(errdefs.Invalid, "%.40q is not a period", q.Period).WithHint("choose %s, %s or %s", Day, Month, Total)
	}
	return nil
}

// PeriodStart returns when the period that is under way began.
func (q Quota) PeriodStart(now time.Time) time.Time {
	year, month, day := now.UTC().Date()
	switch q.Period {
	case Total:
		return time.Time{}
	case Day:
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	}
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// SpendCapReached reports whether the spend has reached the cap.
func (q Quota) SpendCapReached(used Quota) bool { return q.Spend > 0 && used.Spend >= q.Spend }

// Enforce fails if what an owner has used, with the sandboxes that are about to start, is beyond its quota.
func (q Quota) Enforce(owner string, used Quota) error {
	var over string
	who := "the team"
	if ids.Is(ids.Key, owner) {
		who = "the API key " + owner
	}
	switch {
	case q.SpendCapReached(used):
		within := map[string]string{Day: " a day", Month: " a month"}[cmp.Or(q.Period, Month)]
		return errdefs.New(errdefs.SpendCap, "%s has reached its spend cap of %g%s", who, q.Spend, within).
			WithHint("its sandboxes are paused, and have lost nothing; have it raised with `paddock quota set %s --spend`", owner)
	case q.Sandboxes > 0 && used.Sandboxes > q.Sandboxes:
		over = fmt.Sprint(q.Sandboxes, " sandboxes")
	case q.CPUs > 0 && used.CPUs > q.CPUs+1e-9:
		over = fmt.Sprint(q.CPUs, " CPUs")
	case q.Memory > 0 && used.Memory > q.Memory:
		over = sandbox.Bytes(q.Memory) + " of memory"
	default:
		return nil
	}
	return errdefs.New(errdefs.QuotaExceeded, "%s may have %s running at once", who, over).
		WithHint("pause or delete some, or see `paddock quota show %s`", owner).WithRetryAfter(5 * time.Second)
}

// NoPricesError refuses a bound on cost that could never be reached.
func NoPricesError(what string) error {
	return errdefs.New(errdefs.Invalid, "the server has no prices, so %s would never be reached", what).WithHint("the operator can set some with `paddock serve --price`")
}
