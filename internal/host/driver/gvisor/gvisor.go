// Package gvisor runs guests under gVisor, a Linux kernel in user space. The
// caller must be root, if only in a user namespace of its own.
package gvisor

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/host/driver"
)

// Driver implements driver.Driver.
type Driver struct {
	// Runsc is the path of the runsc that tools/gvisor builds, with its gvisor-bin folder beside it.
	Runsc string
	// BootImage is the path of the EROFS image that holds the guest agent.
	BootImage string
	// Version names the contents of both.
	Version string
	// Rootless says that there is no user but the caller to run gVisor as.
	Rootless bool
	// GPU, if set, is a device of the host's for the guest.
	GPU string
}

// Runtime implements driver.Driver.
func (d *Driver) Runtime() string {
	return fmt.Sprintf("gvisor %s %s", d.Version, strings.Join(d.flags(), " "))
}

// VersionOf returns the Version of the driver that has a Runtime.
func VersionOf(runtime string) string {
	version, _, _ := strings.Cut(strings.TrimPrefix(runtime, "gvisor "), " ")
	return version
}

func (d *Driver) flags() []string {
	return []string{
		// The kvm platform hangs on some hosts whose /dev/kvm opens.
		"--platform=systrap",
		// Without direct file access the kernel can run as nobody.
		"--directfs=" + strconv.FormatBool(d.Rootless),
		"--ignore-cgroups", "--in-sandbox-cgroup=v2", "--host-settings=ignore",
		"--overlay2=none", "--allow-suid", "--signal-unkillable-policy=linux",
		// The default would leave a mount behind.
		"--gofer-network-namespace=new",
		// With packets this large, a delayed acknowledgement stalls a whole window.
		"--tcp-delayed-ack=disabled",
		// A restored guest has a new gateway, which never saw its connections.
		"--allow-live-tcp-migration=false", "--net-disconnect-ok",
		// The spec differs in its host paths alone.
		"--restore-spec-validation=ignore", "--state-engine=wire",
	}
}

// Boot implements driver.Driver.
func (d *Driver) Boot(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	return d.Restore(ctx, spec, "")
}

// Restore implements driver.Driver.
func (d *Driver) Restore(ctx context.Context, spec driver.Spec, checkpoint string) (driver.Guest, error) {
	empty, err := d.Prepare(spec)
	if err != nil {
		return nil, err
	}
	return empty.Restore(ctx, checkpoint)
}
