package volume

import (
	"fmt"
	"syscall"
)

// maxSpaceCredit is how much a working copy may write between two measurements of the host's free space.
const maxSpaceCredit = 1 << 20

// errHostReserve wraps ENOSPC, which distinguishes it from the bare ENOSPC of a volume that has reached its own size.
var errHostReserve = fmt.Errorf("the host's disk is at its reserve: %w", syscall.ENOSPC)

// claimHostSpace fails with errHostReserve if writing size more bytes would use the host's reserve. An overwrite must
// claim space too, since it may fill a hole, or have its old pages saved for a pin.
func (c *WorkingCopy) claimHostSpace(size int64) error {
	if c.options.Reserve == 0 {
		return nil
	}
	if size <= c.spaceCredit {
		c.spaceCredit -= size
		return nil
	}

	level, err := c.options.Reserve.Measure(c.options.Dir)
	if err != nil {
		return err
	}
	if level.AboveReserve() < size {
		c.spaceCredit = 0
		return errHostReserve
	}
	c.spaceCredit = min(level.AboveReserve()-size, maxSpaceCredit)
	return nil
}
