package sandbox

import (
	"cmp"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Bounds on a shape. Below them the guest agent itself does not work.
const (
	MinCPUs      = 0.1
	MinMemory    = 64 << 20
	MinDisk      = 16 << 20
	MaxDisk      = 16 << 40
	MinProcesses = 8
	MaxProcesses = 32768
)

// Resources is the size of a sandbox. It is fixed at boot, so pools and warm
// checkpoints are keyed by it.
type Resources struct {
	CPUs   float64 `json:"cpus"`
	Memory int64   `json:"memory"`
	Disk   int64   `json:"disk"`
	// Processes counts threads too, as Linux does.
	Processes int `json:"processes"`
}

// WithDefaults fills the unset parts of s from defaults.
func (s Resources) WithDefaults(defaults Resources) Resources {
	return Resources{
		CPUs:      cmp.Or(s.CPUs, defaults.CPUs),
		Memory:    cmp.Or(s.Memory, defaults.Memory),
		Disk:      cmp.Or(s.Disk, defaults.Disk),
		Processes: cmp.Or(s.Processes, defaults.Processes),
	}
}

// ClampTo cuts s down to what fits in largest.
func (s Resources) ClampTo(largest Resources) Resources {
	return Resources{
		CPUs:      min(s.CPUs, largest.CPUs),
		Memory:    min(s.Memory, largest.Memory),
		Disk:      min(s.Disk, largest.Disk),
		Processes: min(s.Processes, largest.Processes),
	}
}

// Validate refuses a shape that is too small to work or does not fit in largest.
func (s Resources) Validate(largest Resources) error {
	switch {
	case !(s.CPUs >= MinCPUs && s.CPUs <= largest.CPUs):
		return errdefs.New(errdefs.Invalid, "cpus is %g", s.CPUs).WithHint("choose from %g to %g", MinCPUs, largest.CPUs)
	case s.Memory < MinMemory || s.Memory > largest.Memory:
		return badSize("memory", s.Memory, MinMemory, largest.Memory)
	case s.Disk < MinDisk || s.Disk > largest.Disk:
		return badSize("disk", s.Disk, MinDisk, largest.Disk)
	case s.Processes < MinProcesses || s.Processes > largest.Processes:
		return errdefs.New(errdefs.Invalid, "processes is %d", s.Processes).
			WithHint("choose from %d to %d", MinProcesses, largest.Processes)
	}
	return nil
}

func badSize(what string, size, least, most int64) error {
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
func (s Resources) Cores() int { return int(math.Ceil(s.CPUs)) }

// HardMemory is where the host ends the whole sandbox. The headroom holds the
// runner and the guest's kernel, and gives the watchdog time to stop a hog.
func (s Resources) HardMemory() int64 { return s.Memory + max(512<<20, s.Memory/4) }

// HardProcesses bounds the host threads of a sandbox. gVisor backs a guest
// process with a host process, which has up to one thread a CPU and a few more.
func (s Resources) HardProcesses() int { return 512 + s.Processes*(s.Cores()+4) }

// The ways in which a limit is enforced. All act outside the guest.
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
func HardMemoryFailure(s Resources) *Failure {
	return &Failure{
		Reason:  OutOfMemory,
		Message: "the sandbox went far past its " + FormatBytes(s.Memory) + " of memory, and killing its processes did not help",
	}
}
