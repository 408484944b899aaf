// Package doctor checks whether a host can run sandboxes, and says how to mend it.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The statuses of a finding. Sandboxes run despite a warning.
const (
	OK   = "ok"
	Warn = "warn"
	Fail = "fail"
)

// buildSpace is what building the base template takes at its peak.
const buildSpace = 3 << 30

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Examine runs every check, for a server with these settings. It starts no server.
func Examine(ctx context.Context, host server.Config) []Finding {
	built, _ := filepath.Glob(filepath.Join(host.Cache, "templates", "base-*.json"))
	cacheSpace := int64(buildSpace)
	if len(built) > 0 {
		cacheSpace = 0
	}
	findings := []Finding{kernel(), folder("home", host.Home, host.Reserve, true), folder("cache", host.Cache, cacheSpace, len(built) == 0)}
	running, enforcement := askServer(ctx, host)
	return slices.Concat(findings, walls(ctx, host), []Finding{baseTemplate(len(built) > 0), running}, limits(ctx, enforcement))
}

func kernel() Finding {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only on a bad pointer
	release := unix.ByteSliceToString(name.Release[:])
	f := Finding{Check: "kernel", Status: OK, Detail: "Linux " + release}
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && major*1000+minor < 5007 {
		f.Status = Fail
		f.Fix = "upgrade to Linux 5.7 or later"
	}
	return f
}

func folder(check, dir string, space int64, written bool) Finding {
	variable := "PADDOCK_" + strings.ToUpper(check)
	existing := dir
	var fs unix.Statfs_t
	for unix.Statfs(existing, &fs) != nil && existing != "/" {
		existing = filepath.Dir(existing)
	}
	free := int64(fs.Bavail) * fs.Bsize
	f := Finding{Check: check, Status: OK, Detail: fmt.Sprintf("%s, with %s free", dir, sandbox.FormatBytes(free))}
	switch {
	case written && unix.Access(existing+"/.", unix.W_OK) != nil:
		f.Status = Fail
		f.Detail = dir + " cannot be written"
		f.Fix = "set " + variable + " to a folder of your own"
	case check == "cache" && fs.Flags&unix.ST_NOEXEC != 0:
		f.Status = Fail
		f.Detail = dir + " is mounted noexec"
		f.Fix = "set " + variable + " to a folder that programs can run from"
	case free < space:
		f.Status = Fail
		f.Fix = fmt.Sprintf("free %s there, or set %s to another folder", sandbox.FormatBytes(space), variable)
	case check == "home" && fs.Type == unix.TMPFS_MAGIC:
		f.Status = Warn
		f.Detail = dir + " is in memory, so sandboxes' files count toward their memory limit"
		f.Fix = "set " + variable + " to a folder on a disk"
	}
	return f
}

func baseTemplate(built bool) Finding {
	f := Finding{Check: "template", Status: OK, Detail: "base is in the cache"}
	if built {
		return f
	}
	f.Detail = "base will be built with mmdebstrap at its first use"
	_, missing := exec.LookPath("mmdebstrap")
	if _, err := os.Stat("/usr/share/keyrings/debian-archive-keyring.gpg"); err != nil || missing != nil {
		f.Status = Warn
		f.Detail = "base will be built from Debian's OCI image, which takes a container registry"
		f.Fix = "if none is within reach: sudo apt-get install mmdebstrap debian-archive-keyring"
	}
	return f
}

// askServer also returns how the server enforces limits, if there is one.
func askServer(ctx context.Context, host server.Config) (Finding, *sandbox.Enforcement) {
	f := Finding{Check: "server", Status: OK, Detail: "none is running; the next command starts one"}
	client, err := paddock.NewClient(paddock.Options{RetryFor: -1})
	if errors.Is(err, paddock.ErrNoServer) {
		return f, nil
	}
	var info *paddock.ServerInfo
	if err == nil {
		info, err = client.Server(ctx)
	}
	if err != nil {
		f.Status = Fail
		f.Detail = err.Error()
		f.Fix = "check PADDOCK_URL and PADDOCK_API_KEY, or unset both to use this machine"
		return f, nil
	}
	f.Detail = fmt.Sprintf("version %s at %s", info.Version, client.Endpoint().URL)
	if info.Version != host.Version {
		f.Status = Warn
		f.Fix = "this command is version " + host.Version + "; send the server SIGTERM and start it again, which keeps its sandboxes"
	}
	return f, (*sandbox.Enforcement)(&info.Enforcement)
}

var mechanisms = map[string]string{
	sandbox.CgroupV1:   "a cgroup (v1) of the host",
	sandbox.CgroupV2:   "a cgroup (v2) of the host",
	sandbox.Polling:    "polling from outside the guest, so a burst can overshoot",
	sandbox.Affinity:   "CPU affinity, so fractions round up to whole CPUs",
	sandbox.FileSystem: "a file system of fixed size",
}

func limits(ctx context.Context, e *sandbox.Enforcement) []Finding {
	fix := "for cgroups, run the server as root, or as a systemd service with Delegate=yes"
	if e == nil {
		e = new(local.EnforcementUnder(cgroup.Parent()))
		if e.Memory == sandbox.Polling && cgroup.CanDelegate(ctx) {
			return []Finding{{Check: "limits", Status: OK, Detail: "the server will ask systemd for a cgroup (v2); run this again once it runs"}}
		}
	}
	var findings []Finding
	for _, limit := range [][2]string{{"cpu", e.CPU}, {"memory", e.Memory}, {"processes", e.Processes}, {"disk", e.Disk}, {"output", e.Output}} {
		f := Finding{Check: limit[0], Status: OK, Detail: "limited by " + mechanisms[limit[1]]}
		if limit[1] == sandbox.Polling || limit[1] == sandbox.Affinity {
			f.Status = Warn
			f.Fix = fix
			fix = "as above"
		}
		findings = append(findings, f)
	}
	return findings
}
