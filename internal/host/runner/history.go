package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// A guest's usage is remembered keptSamples times, at least sampleGap apart.
const keptSamples, sampleGap = 720, 5 * time.Second

// history is filled as control looks at the guest, so that an idle one is woken no more often for it.
type history struct {
	mu      sync.Mutex
	samples []*runnerpb.UsageResponse
}

// add gives a sample the CPUs that were in use since the one before.
func (h *history) add(sample *runnerpb.UsageResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sample = proto.CloneOf(sample)
	if n := len(h.samples); n > 0 {
		last := h.samples[n-1]
		span := sample.GetAt().AsTime().Sub(last.GetAt().AsTime())
		if span < sampleGap {
			return
		}
		sample.Cpus = max(float64(sample.GetCpuTime().AsDuration()-last.GetCpuTime().AsDuration())/float64(span), 0)
	}
	h.samples = append(h.samples[max(len(h.samples)+1-keptSamples, 0):], sample)
}

func (h *history) all() []*runnerpb.UsageResponse {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}

// remember adds a sample if one is due. One that cannot be taken leaves a gap.
func (m *machine) remember(ctx context.Context) {
	if all := m.history.all(); len(all) == 0 {
		_, _ = m.usage(ctx)
	} else if time.Since(all[len(all)-1].GetAt().AsTime()) >= sampleGap {
		if load, err := m.guest.Load(); err == nil {
			_, _ = m.measure(ctx, load, 0)
		}
	}
}
