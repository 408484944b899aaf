package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	// The history has at most maxSamples samples, which are at least minSampleInterval apart.
	maxSamples        = 720
	minSampleInterval = 5 * time.Second

	// The current CPU use is an average over a period between these bounds.
	minCPUPeriod = 200 * time.Millisecond
	maxCPUPeriod = 5 * time.Second
)

// Usage measures the resources that the guest is using.
func (r *Runner) Usage(ctx context.Context, req *runnerpb.UsageRequest) (*runnerpb.UsageResponse, error) {
	m, err := r.machineFor(req.GetOwner())
	if err != nil {
		return nil, err
	}

	earlier := m.history.all()
	usage, err := m.measureUsage(ctx)
	if err != nil {
		return nil, err
	}
	if req.GetHistory() {
		usage.Earlier = earlier
	}
	return usage, nil
}

// measureUsage measures all resources, and offers the result to the history. It may take up to minCPUPeriod.
func (m *machine) measureUsage(ctx context.Context) (*runnerpb.UsageResponse, error) {
	cpuTime, cpus, err := m.cpuMeter.measure(m.guest)
	if err != nil {
		return nil, fmt.Errorf("measure the guest's CPU use: %w", err)
	}
	return m.takeSample(ctx, cpuTime, cpus)
}

// sampleUsageIfDue adds a sample to the history if the last is old enough. A failure only leaves a gap.
func (m *machine) sampleUsageIfDue(ctx context.Context) {
	last := m.history.last()
	if last == nil {
		// The first sample has to watch the CPU for a while, and a pause must not wait for that.
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), guestapi.CallTimeout)
			defer cancel()
			_, _ = m.measureUsage(ctx)
		}()
		return
	}
	if time.Since(last.GetAt().AsTime()) < minSampleInterval {
		return
	}

	// The history works out the CPUs in use from the previous sample, so there is no need to wait for the meter.
	if load, err := m.guest.Load(); err == nil {
		_, _ = m.takeSample(ctx, load.CPUTime, 0)
	}
}

// takeSample adds the other resources to a measurement of the CPU, and offers the result to the history.
func (m *machine) takeSample(
	ctx context.Context, cpuTime time.Duration, cpus float64,
) (*runnerpb.UsageResponse, error) {
	memory, err := m.guest.Memory()
	if err != nil {
		return nil, fmt.Errorf("measure the guest's memory: %w", err)
	}
	reported, err := m.agent.Agent.Stats(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}

	// The guest is not trusted, so its figures are clamped to what is possible.
	usage := &runnerpb.UsageResponse{
		At:        timestamppb.Now(),
		CpuTime:   durationpb.New(cpuTime),
		Cpus:      cpus,
		Memory:    memory.Guest,
		Disk:      min(max(reported.GetDiskUsed(), 0), m.resources.Disk),
		Processes: max(reported.GetProcesses(), 0),
	}
	if memory.Bounded {
		// Only a guest's own kernel knows how much of its fixed memory is in use.
		usage.Memory = min(max(reported.GetMemoryUsed(), 0), m.resources.Memory)
	}
	if saver, ok := m.guest.(driver.IncrementalSaver); ok {
		unsaved, incremental, err := saver.Unsaved()
		if err != nil {
			return nil, err
		}
		if incremental {
			usage.Unsaved = &unsaved
		}
	}
	m.history.add(usage)
	return usage, nil
}

// cpuMeter turns a guest's total CPU time into the number of CPUs that it is using now.
type cpuMeter struct {
	// mu guards the previous measurement.
	mu         sync.Mutex
	cpuTime    time.Duration
	measuredAt time.Time
}

// measure averages over the time since the previous call if that was recent, and otherwise waits for minCPUPeriod.
func (c *cpuMeter) measure(guest driver.Guest) (cpuTime time.Duration, cpus float64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if time.Since(c.measuredAt) > maxCPUPeriod {
		load, err := guest.Load()
		if err != nil {
			return 0, 0, err
		}
		c.cpuTime = load.CPUTime
		c.measuredAt = time.Now()
	}
	time.Sleep(minCPUPeriod - time.Since(c.measuredAt))

	load, err := guest.Load()
	if err != nil {
		return 0, 0, err
	}
	cpuTime = max(load.CPUTime, c.cpuTime)
	cpus = float64(cpuTime-c.cpuTime) / float64(time.Since(c.measuredAt))
	c.cpuTime = cpuTime
	c.measuredAt = time.Now()
	return cpuTime, cpus, nil
}

// usageHistory holds recent samples, oldest first. It has no timer of its own: samples are taken when the server polls
// the runner, so that an idle guest is not woken any more often.
type usageHistory struct {
	mu      sync.Mutex
	samples []*runnerpb.UsageResponse
}

// add stores a copy of sample, unless the previous sample is too recent. The copy has the average CPU use since the
// previous sample.
func (h *usageHistory) add(sample *runnerpb.UsageResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()

	sample = proto.CloneOf(sample)
	if len(h.samples) > 0 {
		previous := h.samples[len(h.samples)-1]
		elapsed := sample.GetAt().AsTime().Sub(previous.GetAt().AsTime())
		if elapsed < minSampleInterval {
			return
		}
		used := sample.GetCpuTime().AsDuration() - previous.GetCpuTime().AsDuration()
		sample.Cpus = max(float64(used)/float64(elapsed), 0)
	}

	if len(h.samples) == maxSamples {
		h.samples = h.samples[1:]
	}
	h.samples = append(h.samples, sample)
}

// last returns the newest sample, or nil.
func (h *usageHistory) last() *runnerpb.UsageResponse {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.samples) == 0 {
		return nil
	}
	return h.samples[len(h.samples)-1]
}

func (h *usageHistory) all() []*runnerpb.UsageResponse {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
