package netpolicy

import (
	"cmp"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

const (
	// MaxNames is the largest Budget.Names. It is about the number of addresses that the gateway's DNS can assign.
	MaxNames = 130_000
	// MinBandwidth is the smallest Budget.Bandwidth other than zero.
	MinBandwidth = 1 << 10
	// BurstSeconds is how many seconds of unused Budget.Rate a sandbox can spend in one burst.
	BurstSeconds = 100
)

// Budget limits the gateway resources that one sandbox may use.
type Budget struct {
	// Connections limits the open connections and, separately, the requests in flight.
	Connections int `json:"connections,omitempty"`
	// Names limits the distinct host names that the sandbox may look up in its lifetime.
	Names int `json:"names,omitempty"`
	// Rate limits the average number of lookups, connections and requests started per second, and with that how
	// fast the audit log can grow.
	Rate int `json:"rate,omitempty"`
	// Bandwidth limits the bytes per second in both directions combined. Zero means no limit.
	Bandwidth int64 `json:"bandwidth,omitempty"`
}

// DefaultBudget is the largest budget that a sandbox can have, unless the operator configures another.
var DefaultBudget = Budget{Connections: 512, Names: 10_000, Rate: 200}

// WithDefaults returns b with its zero fields taken from defaults.
func (b Budget) WithDefaults(defaults Budget) Budget {
	return Budget{
		Connections: cmp.Or(b.Connections, defaults.Connections),
		Names:       cmp.Or(b.Names, defaults.Names),
		Rate:        cmp.Or(b.Rate, defaults.Rate),
		Bandwidth:   cmp.Or(b.Bandwidth, defaults.Bandwidth),
	}
}

// ClampTo returns b with every field that is zero or above its limit set to that limit.
func (b Budget) ClampTo(limit Budget) Budget {
	b = b.WithDefaults(limit)
	b.Connections = min(b.Connections, limit.Connections)
	b.Names = min(b.Names, limit.Names)
	b.Rate = min(b.Rate, limit.Rate)
	if limit.Bandwidth != 0 {
		b.Bandwidth = min(b.Bandwidth, limit.Bandwidth)
	}
	return b
}

// Validate returns an error if a field that users can set is out of range or above its limit.
func (b Budget) Validate(limit Budget) error {
	b = b.WithDefaults(limit)
	if b.Connections < 1 || b.Connections > limit.Connections {
		return errdefs.New(errdefs.Invalid, "max_connections is %d", b.Connections).
			WithHint("choose from 1 to %d", limit.Connections)
	}
	if b.Names < 1 || b.Names > limit.Names {
		return errdefs.New(errdefs.Invalid, "max_names is %d", b.Names).WithHint("choose from 1 to %d", limit.Names)
	}
	if b.Bandwidth != 0 && b.Bandwidth < MinBandwidth {
		return errdefs.New(errdefs.Invalid, "max_bandwidth is %d bytes a second", b.Bandwidth).
			WithHint("give at least 1k, and include a unit, as in 10m")
	}
	if limit.Bandwidth != 0 && b.Bandwidth > limit.Bandwidth {
		return errdefs.New(errdefs.Invalid, "max_bandwidth is %d bytes a second", b.Bandwidth).
			WithHint("give at most %d", limit.Bandwidth)
	}
	return nil
}
