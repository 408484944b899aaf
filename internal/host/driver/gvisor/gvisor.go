// Package gvisor is the driver that runs a guest under gVisor, whose "sentry" process implements Linux in user space.
// It runs in the runner, which must be root, if only in a user namespace of its own.
package gvisor

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/host/driver"
)

// Driver implements driver.Driver and driver.Preparer.
type Driver struct {
	// Runsc is the path of the runsc that tools/gvisor builds. Its gvisor-bin directory must be next to it.
	Runsc string
	// BootImage is the path of the EROFS image that contains the guest agent.
	BootImage string
	// Version identifies the contents of Runsc and BootImage.
	Version string
	// Rootless means that the caller's user is the only user that gVisor can run as.
	Rootless bool
	// GPU, if set, is the number of the host's GPU that the guest gets.
	GPU string
	// Unpatched means that Runsc was built without Paddock's patches, as a baseline for benchmarks.
	Unpatched bool
}

// Runtime implements driver.Driver.
func (d *Driver) Runtime() string {
	return fmt.Sprintf("gvisor %s %s", d.Version, strings.Join(d.flags(), " "))
}

// VersionOf extracts Driver.Version from a string that Runtime returned.
func VersionOf(runtime string) string {
	version, _, _ := strings.Cut(strings.TrimPrefix(runtime, "gvisor "), " ")
	return version
}

// flags returns the global flags of runsc. They are part of Runtime, so any change to them, even to their order,
// makes every existing checkpoint incompatible.
func (d *Driver) flags() []string {
	return []string{
		// The kvm platform hangs on some hosts even though their /dev/kvm can be opened.
		"--platform=systrap",
		// Without direct file access, the sentry can run as the user nobody.
		"--directfs=" + strconv.FormatBool(d.Rootless),
		"--ignore-cgroups",
		"--in-sandbox-cgroup=v2",
		"--host-settings=ignore",
		"--overlay2=none",
		"--allow-suid",
		"--signal-unkillable-policy=linux",
		// The default would leave a mount behind.
		"--gofer-network-namespace=new",
		// The link's packets are so large that one delayed acknowledgment stalls a whole window.
		"--tcp-delayed-ack=disabled",
		// A restored guest has a new gateway, which knows nothing of the guest's old connections.
		"--allow-live-tcp-migration=false",
		"--net-disconnect-ok",
		// The OCI config of a restored guest differs from the original only in its host paths.
		"--restore-spec-validation=ignore",
		// This is how the first release's runtime saves. Later runtimes always use the quicker graph engine.
		"--state-engine=wire",
	}
}

// Boot implements driver.Driver.
func (d *Driver) Boot(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	return d.Restore(ctx, spec, "")
}

// Restore implements driver.Driver. If checkpoint is empty, it boots a new guest.
func (d *Driver) Restore(ctx context.Context, spec driver.Spec, checkpoint string) (driver.Guest, error) {
	prepared, err := d.Prepare(spec)
	if err != nil {
		return nil, err
	}
	return prepared.Restore(ctx, checkpoint)
}
