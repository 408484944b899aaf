package ports

import (
	"sync"

	"golang.org/x/time/rate"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// limiters has a rate limiter for each sandbox that has been visited recently. The zero value is ready to use.
type limiters struct {
	mu        sync.Mutex
	bySandbox map[string]*rate.Limiter
}

// get returns a sandbox's limiter, which it creates with the given rate if need be.
func (l *limiters) get(sandboxID string, perSecond int) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	if limiter := l.bySandbox[sandboxID]; limiter != nil {
		return limiter
	}

	// A limiter that has refilled is no different from a new limiter. Dropping those here keeps the map small.
	created := rate.NewLimiter(rate.Limit(perSecond), perSecond*netpolicy.BurstSeconds)
	kept := map[string]*rate.Limiter{sandboxID: created}
	for id, limiter := range l.bySandbox {
		if limiter.Tokens() < float64(limiter.Burst()) {
			kept[id] = limiter
		}
	}
	l.bySandbox = kept
	return created
}
