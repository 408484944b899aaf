package gvisor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/driver/gvisor"
)

// Stored checkpoints record this string, and can only be restored by a driver that produces the same string.
func TestTheRuntimeStringIsStable(t *testing.T) {
	d := &gvisor.Driver{Version: "gvisor-1+guest-2"}
	const want = "gvisor gvisor-1+guest-2 --platform=systrap --directfs=false --ignore-cgroups --in-sandbox-cgroup=v2" +
		" --host-settings=ignore --overlay2=none --allow-suid --signal-unkillable-policy=linux" +
		" --gofer-network-namespace=new --tcp-delayed-ack=disabled --allow-live-tcp-migration=false" +
		" --net-disconnect-ok --restore-spec-validation=ignore --state-engine=wire"
	require.Equal(t, want, d.Runtime())
	require.Equal(t, d.Version, gvisor.VersionOf(want))
}
