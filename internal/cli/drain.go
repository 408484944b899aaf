package cli

import (
	"io"
	"time"
)

// Bounds on how long a program that prints without end outlives the reader of its output.
const (
	// After drainTime or drainBytes, whichever comes first, it is stopped if its results exist.
	drainTime  = 20 * time.Second
	drainBytes = 32 << 20
	// After floodBytes it is stopped anyway.
	floodBytes = 1 << 30
)

// drain passes output on until its reader goes, as `head` does, and then discards it, so that the program which
// prints can go on to write its results. If that program keeps printing, writes fail as the closed pipe's did.
type drain struct {
	out io.Writer
	// hasResults reports whether the results exist.
	hasResults func() bool

	failure   error
	discarded int64
	// checkAt and checkAfter are the time and the count of bytes at which hasResults is next asked.
	checkAt    time.Time
	checkAfter int64
}

func (d *drain) Write(p []byte) (int, error) {
	if d.failure == nil {
		n, err := d.out.Write(p)
		if !readerGone(err) {
			return n, err
		}
		d.failure = err
		d.postponeCheck()
	}
	d.discarded += int64(len(p))
	if d.discarded < d.checkAfter && time.Now().Before(d.checkAt) {
		return len(p), nil
	}
	if d.discarded > floodBytes || d.hasResults() {
		return 0, d.failure
	}
	d.postponeCheck()
	return len(p), nil
}

func (d *drain) postponeCheck() {
	d.checkAt = time.Now().Add(drainTime)
	d.checkAfter = d.discarded + drainBytes
}

// untilClosed discards output once its reader has gone. It is for output that is certain to end.
type untilClosed struct{ out io.Writer }

func (o untilClosed) Write(p []byte) (int, error) {
	n, err := o.out.Write(p)
	if readerGone(err) {
		return len(p), nil
	}
	return n, err
}
