package doctor

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
)

const gvisorBootTimeout = 30 * time.Second

// checkIsolation boots a guest under each kind of isolation, because no list of kernel settings could prove that it
// works.
func checkIsolation(ctx context.Context, config server.Config) []Finding {
	dir, err := os.MkdirTemp("", "paddock-doctor-")
	if err != nil {
		return []Finding{{Check: "gvisor", Status: Fail, Detail: err.Error(), Fix: "set TMPDIR to a directory that you own"}}
	}
	defer os.RemoveAll(dir)

	runnerLauncher, err := config.NewLauncher(dir)
	if err != nil {
		return []Finding{findingFromError("gvisor", Fail, err)}
	}
	return []Finding{
		checkGVisor(ctx, runners.New(runnerLauncher, gvisorBootTimeout)),
		checkMicroVM(ctx, runners.New(runnerLauncher, config.StartTimeout), config.DefaultIsolation),
	}
}

func findingFromError(check, status string, err error) Finding {
	problem := errdefs.From(err)
	return Finding{Check: check, Status: status, Detail: problem.Message, Fix: problem.Hint}
}

func describeBoot(started time.Time) string {
	return fmt.Sprintf("a guest booted and answered in %v", time.Since(started).Round(time.Millisecond))
}

func checkGVisor(ctx context.Context, fleet *runners.Fleet) Finding {
	started := time.Now()
	if err := fleet.TrialBoot(ctx, sandbox.GVisor); err != nil {
		// The error's own advice is to run the command that is already running.
		detail := strings.TrimSuffix(err.Error(), "; run `paddock doctor`")
		return Finding{Check: "gvisor", Status: Fail, Detail: detail, Fix: likelyGVisorFix()}
	}
	return Finding{Check: "gvisor", Status: OK, Detail: describeBoot(started)}
}

// checkMicroVM only warns about a host that cannot run microVMs, unless they are its default isolation.
func checkMicroVM(ctx context.Context, fleet *runners.Fleet, defaultIsolation sandbox.Isolation) Finding {
	statusIfBroken := Warn
	if defaultIsolation == sandbox.MicroVM {
		statusIfBroken = Fail
	}

	// Preparing may download a kernel, so it is left out of the boot time.
	if _, err := fleet.PrepareBackend(ctx, sandbox.MicroVM); err != nil {
		return findingFromError("microvm", statusIfBroken, err)
	}
	started := time.Now()
	backend, err := fleet.CheckIsolation(ctx, sandbox.MicroVM)
	if err != nil {
		return findingFromError("microvm", statusIfBroken, err)
	}

	finding := Finding{Check: "microvm", Status: Warn, Detail: describeBoot(started) + ", under " + backend.Description}
	switch {
	case backend.Kind == sandbox.BackendQEMUEmulated:
		finding.Detail += "\nthe guest was emulated, which is not a security boundary"
		finding.Fix = "unset microvm-accel, unless this host is for tests"
	case backend.Kind == sandbox.BackendFirecrackerUnjailed:
		finding.Detail += "\nFirecracker ran without its jailer"
		finding.Fix = "install Firecracker's jailer, and run the server as root"
	case backend.FallbackReason != nil:
		reason := strings.TrimPrefix(backend.FallbackReason.Message, microvm.UnavailablePrefix)
		finding.Detail += "\nFirecracker could not be used: " + reason
		finding.Fix = backend.FallbackReason.Hint
	default:
		finding.Status = OK
	}
	return finding
}

// blockingSysctls are the kernel settings that are known to keep a guest from starting.
var blockingSysctls = []struct {
	path, value string
	affectsRoot bool
	fix         string
}{
	{"user/max_user_namespaces", "0", true, "sudo sysctl -w user.max_user_namespaces=15000"},
	{"user/max_net_namespaces", "0", true, "sudo sysctl -w user.max_net_namespaces=15000"},
	{
		"kernel/yama/ptrace_scope", "3", true,
		"boot with kernel.yama.ptrace_scope at 2 or less, because gVisor traces its own helper processes",
	},
	{"kernel/unprivileged_userns_clone", "0", false, "sudo sysctl -w kernel.unprivileged_userns_clone=1"},
	{
		"kernel/apparmor_restrict_unprivileged_userns", "1", false,
		"give paddock an AppArmor profile that allows userns, or: " +
			"sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0",
	},
}

func likelyGVisorFix() string {
	for _, sysctl := range blockingSysctls {
		value, _ := os.ReadFile("/proc/sys/" + sysctl.path) // not every kernel has every setting
		if strings.TrimSpace(string(value)) == sysctl.value && (sysctl.affectsRoot || os.Geteuid() != 0) {
			return sysctl.fix
		}
	}
	return "fix any failure above. In a container, allow namespaces and a full /proc: with Docker, " +
		"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
}
