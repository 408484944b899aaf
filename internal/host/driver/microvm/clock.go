package microvm

import "time"

// clockRate measures the time stamp counter, which an emulated guest reads as its own, in kHz.
// The rate that /proc/cpuinfo gives is the CPU's of the moment, which may be far from it.
func clockRate() int64 {
	// The tightest of some tries, since the thread may lose its CPU between the two readings.
	read := func() (at time.Time, count int64) {
		tightest := int64(1 << 62)
		for range 16 {
			before := ticks()
			now := time.Now()
			if gap := ticks() - before; gap >= 0 && gap < tightest {
				tightest = gap
				at = now
				count = before
			}
		}
		return at, count
	}
	began, first := read()
	time.Sleep(50 * time.Millisecond)
	ended, last := read()
	return int64(float64(last-first) / ended.Sub(began).Seconds() / 1000)
}
