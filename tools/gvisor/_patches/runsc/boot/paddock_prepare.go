package boot

import (
	"time"

	"gvisor.dev/gvisor/pkg/sentry/platform"
	"gvisor.dev/gvisor/pkg/state"
)

// prepareDelay is how long a sentry waits for its checkpoint before it starts to prepare. If the checkpoint arrives
// sooner, the preparation would only compete with the restore for the CPU.
const prepareDelay = 20 * time.Millisecond

// preparedAddressSpaces is enough for the guest agent, a shell and the shell's first child.
const preparedAddressSpaces = 3

// prepareLater schedules the parts of a restore, and of the first command, that are the same for every checkpoint.
func (l *Loader) prepareLater() *time.Timer {
	return time.AfterFunc(prepareDelay, func() {
		l.prepareAddressSpaces()
		state.PrepareTypes()
	})
}

// prepareAddressSpaces leaves some stub processes in the platform's pool, which outlives the kernel that a restore
// replaces.
func (l *Loader) prepareAddressSpaces() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != created {
		return
	}
	for range preparedAddressSpaces {
		space, err := l.k.Platform.NewAddressSpace(platform.AddressSpaceOptions{})
		if err != nil {
			return // The guest meets the same error when it needs an address space.
		}
		defer space.Release()
	}
}
