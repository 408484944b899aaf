package netpolicy

import (
	"cmp"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Bounds on a budget.
const (
	// MaxNames is about as many as the gateway has addresses to give.
	MaxNames     = 130_000
	MinBandwidth = 1 << 10
	// BurstSeconds is how long a rate can be saved up for.
	BurstSeconds = 100
)

// Budget bounds what one sandbox may take of the gateway.
type Budget struct {
	// Connections bounds those that are open at once, and so too the requests under way.
	Connections int `json:"connections,omitempty"`
	// Names bounds the different names that are ever looked up.
	Names int `json:"names,omitempty"`
	// Rate is how many lookups, connections and requests may begin in a second,
	// over the long run. It bounds how fast the audit log can grow.
	Rate int `json:"rate,omitempty"`
	// Bandwidth is bytes a second, both ways together. Zero is no limit.
	Bandwidth int64 `json:"bandwidth,omitempty"`
}

// DefaultBudget is the most that a sandbox gets, unless the operator says otherwise.
var DefaultBudget = Budget{Connections: 512, Names: 10_000, Rate: 200}

// WithDefaults fills the unset parts of b from defaults.
func (b Budget) WithDefaults(defaults Budget) Budget {
	return Budget{
		Connections: cmp.Or(b.Connections, defaults.Connections), Names: cmp.Or(b.Names, defaults.Names),
		Rate: cmp.Or(b.Rate, defaults.Rate), Bandwidth: cmp.Or(b.Bandwidth, defaults.Bandwidth),
	}
}

// ClampTo fills b from most, and cuts it down to that.
func (b Budget) ClampTo(most Budget) Budget {
	b = b.WithDefaults(most)
	return Budget{
		Connections: min(b.Connections, most.Connections), Names: min(b.Names, most.Names),
		Rate: min(b.Rate, most.Rate), Bandwidth: min(b.Bandwidth, cmp.Or(most.Bandwidth, b.Bandwidth)),
	}
}

// Validate refuses a budget that is not within most.
func (b Budget) Validate(most Budget) error {
	b = b.WithDefaults(most)
	switch {
	case b.Connections < 1 || b.Connections > most.Connections:
		return errdefs.New(errdefs.Invalid, "max_connections is %d", b.Connections).WithHint("choose from 1 to %d", most.Connections)
	case b.Names < 1 || b.Names > most.Names:
		return errdefs.New(errdefs.Invalid, "max_names is %d", b.Names).WithHint("choose from 1 to %d", most.Names)
	case b.Bandwidth != 0 && b.Bandwidth < MinBandwidth:
		return errdefs.New(errdefs.Invalid, "max_bandwidth is %d bytes a second", b.Bandwidth).WithHint("give at least 1k, and a unit, as in 10m")
	case most.Bandwidth != 0 && b.Bandwidth > most.Bandwidth:
		return errdefs.New(errdefs.Invalid, "max_bandwidth is %d bytes a second", b.Bandwidth).WithHint("give at most %d", most.Bandwidth)
	}
	return nil
}
