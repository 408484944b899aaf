package volume

import (
	"fmt"
	"syscall"
)

// maxCredit is how much a copy may write between two measurements of the host's disk.
const maxCredit = 1 << 20

// errReserve is wrapped, which tells it from the volume's own limit.
var errReserve = fmt.Errorf("the host's disk is at its reserve: %w", syscall.ENOSPC)

// takeSpace fails with ENOSPC if size more bytes would come out of the host's reserve. An overwrite counts too,
// since it may fill a hole, or have its old pages saved for a pin.
func (c *WorkingCopy) takeSpace(size int64) error {
	if c.options.Reserve == 0 {
		return nil
	}
	if size <= c.credit {
		c.credit -= size
		return nil
	}
	level, err := c.options.Reserve.Measure(c.options.Dir)
	if err != nil {
		return err
	}
	if level.AboveReserve() < size {
		c.credit = 0
		return errReserve
	}
	c.credit = min(level.AboveReserve()-size, maxCredit)
	return nil
}
