package output

import (
	"errors"
	"io"
	"syscall"
	"time"
)

// These limits bound how long a program that never stops printing can outlive the reader of its output.
const (
	// After drainTime or drainBytes, whichever comes first, the program is stopped if its results exist.
	drainTime  = 20 * time.Second
	drainBytes = 32 << 20
	// After floodBytes it is stopped even without results.
	floodBytes = 1 << 30
)

// ReaderGone reports whether a write failed because its pipe was closed or its terminal hung up.
func ReaderGone(err error) bool { return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.EIO) }

// Drain returns a writer that passes a program's output to out. When the reader of out goes away, as `head` does, the
// writer discards the output, so that the program can go on to write its results. If the program keeps printing after
// hasResults reports true, writes fail with the closed pipe's error.
func Drain(out io.Writer, hasResults func() bool) io.Writer {
	return &drain{out: out, hasResults: hasResults}
}

type drain struct {
	out        io.Writer
	hasResults func() bool

	// closedErr is the error with which out failed, or nil while it has a reader.
	closedErr error
	discarded int64
	// The next call to hasResults is at the time checkAt, or when discarded reaches checkAfter.
	checkAt    time.Time
	checkAfter int64
}

func (d *drain) Write(p []byte) (int, error) {
	if d.closedErr == nil {
		n, err := d.out.Write(p)
		if !ReaderGone(err) {
			return n, err
		}
		d.closedErr = err
		d.postponeCheck()
	}

	d.discarded += int64(len(p))
	if d.discarded < d.checkAfter && time.Now().Before(d.checkAt) {
		return len(p), nil
	}
	if d.discarded > floodBytes || d.hasResults() {
		return 0, d.closedErr
	}
	d.postponeCheck()
	return len(p), nil
}

func (d *drain) postponeCheck() {
	d.checkAt = time.Now().Add(drainTime)
	d.checkAfter = d.discarded + drainBytes
}

// IgnoreClosed returns a writer that discards its output once the reader of out has gone. Unlike Drain it never stops
// the writer, so it is only for output that is certain to finish.
func IgnoreClosed(out io.Writer) io.Writer { return ignoreClosed{out} }

type ignoreClosed struct{ out io.Writer }

func (w ignoreClosed) Write(p []byte) (int, error) {
	n, err := w.out.Write(p)
	if ReaderGone(err) {
		return len(p), nil
	}
	return n, err
}
