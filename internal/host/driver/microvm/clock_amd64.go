package microvm

// readTSC returns the CPU's time stamp counter.
func readTSC() int64
