package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/bundle"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/launch/local"
	"github.com/paddock-run/paddock/internal/runner"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/template"
)

// boot proves the wall by starting a guest, since no list of settings could.
func boot(ctx context.Context, host Host) Finding {
	began := time.Now()
	err := bootEmptyGuest(ctx, host)
	if err == nil {
		return Finding{Check: "gvisor", Status: OK, Detail: fmt.Sprintf("a guest booted and answered in %v", time.Since(began).Round(time.Millisecond))}
	}
	return Finding{Check: "gvisor", Status: Fail, Detail: strings.TrimSuffix(err.Error(), "; run `paddock doctor`"), Fix: likelyFix(err)}
}

func bootEmptyGuest(ctx context.Context, host Host) error {
	runtime, err := bundle.Unpack(host.Cache)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "paddock-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// The agent's own image will do as a template, so nothing has to be built.
	empty := &template.Manifest{Image: "empty", User: "root"}
	image := template.Cache{Dir: dir}.ImagePath(empty.Image)
	launcher, err := local.New(local.Options{Dir: dir, Cache: dir, Runtime: runtime})
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(image), 0o700), os.Symlink(runtime.BootImage, image)); err != nil {
		return err
	}
	fleet, id := runners.New(launcher, 30*time.Second), ident.New(ident.Runner)
	shape := sandbox.Shape{CPUs: 1, Memory: 128 << 20, Disk: sandbox.MinDisk, Processes: 64}
	if err := fleet.Start(ctx, id, shape, runner.StartRequest(empty, shape)); err != nil {
		return err
	}
	return fleet.End(id)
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

func likelyFix(err error) string {
	for _, o := range obstacles {
		value, _ := os.ReadFile("/proc/sys/" + o.setting)
		if strings.TrimSpace(string(value)) == o.value && (o.rootToo || os.Geteuid() != 0) {
			return o.fix
		}
	}
	if strings.Contains(err.Error(), "veth") {
		return "sudo modprobe veth"
	}
	return "mend any failure above. In a container, allow namespaces and a full /proc: with Docker, " +
		"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
}
