package doctor

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
)

// walls proves each by starting a guest, since no list of settings could.
func walls(ctx context.Context, config server.Config) []Finding {
	dir, err := os.MkdirTemp("", "paddock-doctor-")
	if err != nil {
		return []Finding{{Check: "gvisor", Status: Fail, Detail: err.Error(), Fix: "set TMPDIR to a folder of your own"}}
	}
	defer os.RemoveAll(dir)
	launcher, err := config.NewLauncher(dir)
	if err != nil {
		return []Finding{{Check: "gvisor", Status: Fail, Detail: errdefs.From(err).Message, Fix: errdefs.From(err).Hint}}
	}
	return []Finding{gvisor(ctx, runners.New(launcher, 30*time.Second)), microVM(ctx, runners.New(launcher, config.StartTimeout), config.DefaultIsolation)}
}

func gvisor(ctx context.Context, fleet *runners.Fleet) Finding {
	began := time.Now()
	err := fleet.TrialBoot(ctx, sandbox.GVisor)
	if err == nil {
		return Finding{Check: "gvisor", Status: OK, Detail: fmt.Sprintf("a guest booted and answered in %v", time.Since(began).Round(time.Millisecond))}
	}
	return Finding{Check: "gvisor", Status: Fail, Detail: strings.TrimSuffix(err.Error(), "; run `paddock doctor`"), Fix: likelyFix()}
}

// microVM fails only where sandboxes would get one unasked.
func microVM(ctx context.Context, fleet *runners.Fleet, usual sandbox.Isolation) Finding {
	_, err := fleet.PrepareBackend(ctx, sandbox.MicroVM)
	began := time.Now()
	var wall launcher.Backend
	if err == nil {
		wall, err = fleet.CheckIsolation(ctx, sandbox.MicroVM)
	}
	f := Finding{Check: "microvm", Status: Warn, Detail: fmt.Sprintf("a guest booted and answered in %v, under %s", time.Since(began).Round(time.Millisecond), wall.Description)}
	switch {
	case err != nil:
		f.Detail = errdefs.From(err).Message
		f.Fix = errdefs.From(err).Hint
		if usual == sandbox.MicroVM {
			f.Status = Fail
		}
	case wall.Kind == sandbox.BackendQEMUEmulated:
		f.Detail = f.Detail + "\nit was emulated, which is not a security boundary"
		f.Fix = "unset microvm-accel, unless this is for tests"
	case wall.Kind == sandbox.BackendFirecrackerUnjailed:
		f.Detail = f.Detail + "\nFirecracker ran without its jailer"
		f.Fix = "install jailer, and run the server as root"
	case wall.FallbackReason != nil:
		f.Detail = f.Detail + "\nFirecracker was passed over: " + strings.TrimPrefix(wall.FallbackReason.Message, microvm.UnavailablePrefix)
		f.Fix = wall.FallbackReason.Hint
	default:
		f.Status = OK
	}
	return f
}

// obstacles are the kernel settings known to stop a guest.
var obstacles = []struct {
	setting, value string
	// rootToo is set for those that stop root as well.
	rootToo bool
	fix     string
}{
	{"user/max_user_namespaces", "0", true, "sudo sysctl -w user.max_user_namespaces=15000"},
	{"user/max_net_namespaces", "0", true, "sudo sysctl -w user.max_net_namespaces=15000"},
	{"kernel/yama/ptrace_scope", "3", true, "boot with kernel.yama.ptrace_scope at 2 or less: gVisor traces its own helper processes"},
	{"kernel/unprivileged_userns_clone", "0", false, "sudo sysctl -w kernel.unprivileged_userns_clone=1"},
	{"kernel/apparmor_restrict_unprivileged_userns", "1", false,
		"give paddock an AppArmor profile that allows userns, or: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"},
}

func likelyFix() string {
	for _, o := range obstacles {
		value, _ := os.ReadFile("/proc/sys/" + o.setting)
		if strings.TrimSpace(string(value)) == o.value && (o.rootToo || os.Geteuid() != 0) {
			return o.fix
		}
	}
	return "mend any failure above. In a container, allow namespaces and a full /proc: with Docker, " +
		"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
}
