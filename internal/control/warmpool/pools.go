package warmpool

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// poolTTL is how long a pool is kept filled after its last use.
const poolTTL = time.Hour

// poolSet has the pools of this replica.
type poolSet struct {
	fleet    Fleet
	poolSize int
	// bootInParallel is false on a single host, where parallel boots would only slow the running sandboxes.
	bootInParallel bool
	// forRestores says that the runners are spares, which boot nothing.
	forRestores bool
	wakeUp      chan struct{}
	boots       sync.WaitGroup

	mu       sync.Mutex
	maxTotal int
	// pools has the most recently used pool first.
	pools []*pool
	// booting cancels each runner that is booting, by its ID.
	booting map[string]context.CancelFunc
	// lastNoRoom is when a sandbox last lacked room, and toYield is how many runners must still go for that reason.
	lastNoRoom time.Time
	toYield    int
}

func newPoolSet(fleet Fleet, poolSize, maxTotal int) *poolSet {
	return &poolSet{
		fleet:    fleet,
		poolSize: poolSize,
		maxTotal: maxTotal,
		wakeUp:   make(chan struct{}, 1),
		booting:  map[string]context.CancelFunc{},
	}
}

// pool has the warm runners of one template and kind.
type pool struct {
	template *image.Manifest
	digest   string
	kind     Kind

	ready       []string
	booting     int
	lastUsed    time.Time
	lastFailure time.Time
}

// indexLocked returns -1 if there is no such pool.
func (s *poolSet) indexLocked(template *image.Manifest, kind Kind) int {
	digest := template.Digest()
	return slices.IndexFunc(s.pools, func(p *pool) bool { return p.digest == digest && p.kind == kind })
}

// targetSizeLocked is how many runners the pool at an index should have. The most recently used pools are served first.
func (s *poolSet) targetSizeLocked(index int) int {
	if time.Since(s.pools[index].lastUsed) > poolTTL {
		return 0
	}
	left := max(s.maxTotal-index*s.poolSize, 0)
	return min(s.poolSize, left)
}

func (s *poolSet) wake() {
	select {
	case s.wakeUp <- struct{}{}:
	default:
	}
}

// take returns the ID of a warm runner, or the empty string.
func (s *poolSet) take(template *image.Manifest, kind Kind) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := s.indexLocked(template, kind)
	if index < 0 || len(s.pools[index].ready) == 0 {
		return ""
	}
	p := s.pools[index]
	id := p.ready[0]
	p.ready = p.ready[1:]
	s.wake()
	s.fleet.Disown(id) // the taker may die before a record names the runner
	return id
}

func (s *poolSet) putBack(template *image.Manifest, kind Kind, id string) {
	s.mu.Lock()
	index := s.indexLocked(template, kind)
	if index >= 0 {
		s.fleet.Own(id)
		s.pools[index].ready = append(s.pools[index].ready, id)
	}
	s.mu.Unlock()
	if index < 0 {
		s.fleet.Discard(id)
	}
}

func (s *poolSet) want(template *image.Manifest, kind Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &pool{template: template, digest: template.Digest(), kind: kind}
	if index := s.indexLocked(template, kind); index >= 0 {
		p = s.pools[index]
		s.pools = slices.Delete(s.pools, index, index+1)
	}
	p.lastUsed = time.Now()
	s.pools = slices.Insert(s.pools, 0, p)
	s.wake()
}

func (s *poolSet) dropImage(digest string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pools {
		if p.template.Image == digest {
			p.lastUsed = time.Time{}
		}
	}
	s.wake()
}

func (s *poolSet) yield(subject string) {
	if subject == cluster.AllSubjects {
		return // this says only that messages may have been lost, and not that a sandbox lacks room
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastNoRoom = time.Now()
	s.toYield++
	for _, cancel := range s.booting {
		cancel()
	}
	s.wake()
}

func (s *poolSet) status() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Status
	for i, p := range s.pools {
		all = append(all, Status{
			Kind:     p.kind,
			Template: p.template.Name,
			Ready:    len(p.ready),
			Size:     s.targetSizeLocked(i),
		})
	}
	return all
}
