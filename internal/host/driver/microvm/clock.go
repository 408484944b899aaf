package microvm

import (
	"math"
	"time"
)

// measureTSCRate returns the rate of the CPU's time stamp counter in kHz. An emulated guest reads the host's counter
// as its own. /proc/cpuinfo only gives the CPU's current frequency, which may be very different.
func measureTSCRate() int64 {
	start, startCount := sampleTSC()
	time.Sleep(50 * time.Millisecond)
	end, endCount := sampleTSC()
	return int64(float64(endCount-startCount) / end.Sub(start).Seconds() / 1000)
}

// sampleTSC reads the time and the counter as close together as it can. It keeps the best of several attempts,
// because the thread may be preempted between the two readings.
func sampleTSC() (at time.Time, count int64) {
	smallestGap := int64(math.MaxInt64)
	for range 16 {
		before := readTSC()
		now := time.Now()
		if gap := readTSC() - before; gap >= 0 && gap < smallestGap {
			smallestGap = gap
			at = now
			count = before
		}
	}
	return at, count
}
