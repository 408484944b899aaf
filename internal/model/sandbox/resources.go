package sandbox

import (
	"cmp"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Limits on a sandbox's resources. Below the lower limits, the guest agent itself does not work.
const (
	MinCPUs      = 0.1
	MinMemory    = 64 << 20
	MinDisk      = 16 << 20
	MaxDisk      = 16 << 40
	MinProcesses = 8
	MaxProcesses = 32768
)

// Resources is the size of a sandbox. It is fixed when the guest boots, so each size has warm pools and warm
// checkpoints of its own.
type Resources struct {
	CPUs   float64 `json:"cpus"`
	Memory int64   `json:"memory"`
	Disk   int64   `json:"disk"`
	// Processes counts threads too, as Linux does.
	Processes int `json:"processes"`
}

// WithDefaults fills the unset parts of r from defaults.
func (r Resources) WithDefaults(defaults Resources) Resources {
	return Resources{
		CPUs:      cmp.Or(r.CPUs, defaults.CPUs),
		Memory:    cmp.Or(r.Memory, defaults.Memory),
		Disk:      cmp.Or(r.Disk, defaults.Disk),
		Processes: cmp.Or(r.Processes, defaults.Processes),
	}
}

// ClampTo cuts r down to what fits in largest.
func (r Resources) ClampTo(largest Resources) Resources {
	return Resources{
		CPUs:      min(r.CPUs, largest.CPUs),
		Memory:    min(r.Memory, largest.Memory),
		Disk:      min(r.Disk, largest.Disk),
		Processes: min(r.Processes, largest.Processes),
	}
}

// Validate refuses resources that are too small to work, or do not fit in largest.
func (r Resources) Validate(largest Resources) error {
	switch {
	case !(r.CPUs >= MinCPUs && r.CPUs <= largest.CPUs): // written so that NaN is refused too
		return errdefs.New(errdefs.Invalid, "cpus is %g", r.CPUs).
			WithHint("choose from %g to %g", MinCPUs, largest.CPUs)
	case r.Memory < MinMemory || r.Memory > largest.Memory:
		return sizeError("memory", r.Memory, MinMemory, largest.Memory)
	case r.Disk < MinDisk || r.Disk > largest.Disk:
		return sizeError("disk", r.Disk, MinDisk, largest.Disk)
	case r.Processes < MinProcesses || r.Processes > largest.Processes:
		return errdefs.New(errdefs.Invalid, "processes is %d", r.Processes).
			WithHint("choose from %d to %d", MinProcesses, largest.Processes)
	}
	return nil
}

func sizeError(what string, size, least, most int64) error {
	return errdefs.New(errdefs.Invalid, "%s is %s", what, FormatBytes(size)).
		WithHint("choose from %s to %s, and give a unit, as in 512m or 2g", FormatBytes(least), FormatBytes(most))
}

// FormatBytes formats a size for a message.
func FormatBytes(n int64) string {
	if n < 0 {
		return "negative"
	}
	return humanize.IBytes(uint64(n))
}

// Cores is the number of CPUs that the guest may be scheduled on at once.
func (r Resources) Cores() int { return int(math.Ceil(r.CPUs)) }

// HardMemory is the limit at which the host ends the whole sandbox. The headroom holds the runner and the guest's
// kernel, and gives the runner's watchdog time to have the largest process killed first.
func (r Resources) HardMemory() int64 { return r.Memory + max(512<<20, r.Memory/4) }

// HardProcesses bounds the host threads of a sandbox. gVisor backs a guest
// process with a host process, which has up to one thread for each CPU and a few more.
func (r Resources) HardProcesses() int { return 512 + r.Processes*(r.Cores()+4) }

// The ways in which a limit is enforced. All of them act outside the guest.
const (
	CgroupV1 = "cgroup_v1"
	CgroupV2 = "cgroup_v2"
	// Pod is the limit of a Kubernetes pod.
	Pod = "pod"
	// Polling means that the runner measures, and ends the sandbox past the limit.
	Polling = "polling"
	// Affinity confines the sandbox to whole CPUs.
	Affinity = "cpu_affinity"
	// FileSystem means a file system of a fixed size.
	FileSystem = "file_system_size"
)

// Enforcement says how each limit of a sandbox is enforced.
type Enforcement struct {
	CPU       string `json:"cpu"`
	Memory    string `json:"memory"`
	Processes string `json:"processes"`
	Disk      string `json:"disk"`
	Output    string `json:"output"`
}

// HardMemoryFailure is how a sandbox fails at its hard memory limit.
func HardMemoryFailure(r Resources) *Failure {
	message := "the sandbox went far past its " + FormatBytes(r.Memory) +
		" of memory, and killing its processes did not help"
	return &Failure{Reason: OutOfMemory, Message: message}
}
