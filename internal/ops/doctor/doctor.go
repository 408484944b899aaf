// Package doctor checks whether a host can run sandboxes, and says how to fix each problem. It runs in the CLI, for
// `paddock doctor`.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The statuses of a Finding. Sandboxes still run after a warning.
const (
	OK   = "ok"
	Warn = "warn"
	Fail = "fail"
)

// templateBuildSpace is the most disk space that building the base template takes.
const templateBuildSpace = 3 << 30

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Examine runs every check for a server with the given configuration. It starts no server.
func Examine(ctx context.Context, config server.Config) []Finding {
	baseTemplates, _ := filepath.Glob(filepath.Join(config.Cache, "templates", "base-*.json"))
	baseIsBuilt := len(baseTemplates) > 0

	findings := []Finding{checkKernel(), checkHome(config), checkCache(config, baseIsBuilt)}
	serverFinding, enforcement := checkServer(ctx, config.Version)
	findings = append(findings, checkIsolation(ctx, config)...)
	findings = append(findings, checkBaseTemplate(baseIsBuilt), serverFinding)
	return append(findings, checkLimits(ctx, enforcement)...)
}

func checkKernel() Finding {
	var uname unix.Utsname
	_ = unix.Uname(&uname) // it fails only for a bad pointer
	release := unix.ByteSliceToString(uname.Release[:])
	finding := Finding{Check: "kernel", Status: OK, Detail: "Linux " + release}

	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && (major < 5 || (major == 5 && minor < 7)) {
		finding.Status = Fail
		finding.Fix = "upgrade to Linux 5.7 or later"
	}
	return finding
}

func checkBaseTemplate(built bool) Finding {
	if built {
		return Finding{Check: "template", Status: OK, Detail: "base is in the cache"}
	}

	_, programErr := exec.LookPath("mmdebstrap")
	_, keyringErr := os.Stat("/usr/share/keyrings/debian-archive-keyring.gpg")
	if programErr == nil && keyringErr == nil {
		return Finding{Check: "template", Status: OK, Detail: "base will be built with mmdebstrap at its first use"}
	}
	return Finding{
		Check:  "template",
		Status: Warn,
		Detail: "base will be built from Debian's OCI image, which needs access to a container registry",
		Fix:    "if this host cannot reach one: sudo apt-get install mmdebstrap debian-archive-keyring",
	}
}

// checkServer also returns how the server enforces limits, or nil if no server answers.
func checkServer(ctx context.Context, cliVersion string) (Finding, *sandbox.Enforcement) {
	client, err := paddock.NewClient(paddock.Options{RetryFor: -1})
	if errors.Is(err, paddock.ErrNoServer) {
		return Finding{Check: "server", Status: OK, Detail: "no server is running; the next command will start one"}, nil
	}
	if err != nil {
		return unreachableServer(err), nil
	}
	info, err := client.Server(ctx)
	if err != nil {
		return unreachableServer(err), nil
	}

	detail := fmt.Sprintf("version %s at %s", info.Version, client.Endpoint().URL)
	finding := Finding{Check: "server", Status: OK, Detail: detail}
	if info.Version != cliVersion {
		finding.Status = Warn
		finding.Fix = "this command is version " + cliVersion +
			"; send the server SIGTERM and start it again, which keeps its sandboxes running"
	}
	return finding, (*sandbox.Enforcement)(&info.Enforcement)
}

func unreachableServer(err error) Finding {
	return Finding{
		Check:  "server",
		Status: Fail,
		Detail: err.Error(),
		Fix:    "check PADDOCK_URL and PADDOCK_API_KEY, or unset both to use this machine",
	}
}

var mechanismDescriptions = map[string]string{
	sandbox.CgroupV1:   "a cgroup (v1) on the host",
	sandbox.CgroupV2:   "a cgroup (v2) on the host",
	sandbox.Polling:    "polling from outside the guest, so a burst can overshoot",
	sandbox.Affinity:   "CPU affinity, so fractions round up to whole CPUs",
	sandbox.FileSystem: "a file system of fixed size",
}

// checkLimits says how each resource limit is enforced. With no running server to ask, it predicts that.
func checkLimits(ctx context.Context, enforcement *sandbox.Enforcement) []Finding {
	if enforcement == nil {
		enforcement = new(local.EnforcementUnder(cgroup.Parent()))
		if enforcement.Memory == sandbox.Polling && cgroup.CanDelegate(ctx) {
			const detail = "the server will ask systemd for a cgroup (v2); check again once it is running"
			return []Finding{{Check: "limits", Status: OK, Detail: detail}}
		}
	}

	limits := []struct{ resource, mechanism string }{
		{"cpu", enforcement.CPU},
		{"memory", enforcement.Memory},
		{"processes", enforcement.Processes},
		{"disk", enforcement.Disk},
		{"output", enforcement.Output},
	}
	fix := "to use cgroups, run the server as root, or as a systemd service with Delegate=yes"

	var findings []Finding
	for _, limit := range limits {
		finding := Finding{Check: limit.resource, Status: OK, Detail: "limited by " + mechanismDescriptions[limit.mechanism]}
		if limit.mechanism == sandbox.Polling || limit.mechanism == sandbox.Affinity {
			finding.Status = Warn
			finding.Fix = fix
			fix = "as above"
		}
		findings = append(findings, finding)
	}
	return findings
}
