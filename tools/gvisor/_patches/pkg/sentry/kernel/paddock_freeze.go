package kernel

// stopCountsAsFrozen reports whether the task is in a stop that only another task can end. That other task may be
// frozen already, so a freeze must not wait for this one. Linux counts the same stops as frozen.
//
// The caller holds the signal mutex.
func (t *Task) stopCountsAsFrozen() bool {
	switch t.stop.(type) {
	case *groupStop, *vforkStop, *ptraceStop:
		return true
	}
	return false
}

// settleFreezeIfStopped tells a freeze that is already waiting for the task that the task has entered such a stop.
func (t *Task) settleFreezeIfStopped() {
	var delta FreezeCreditDelta
	var waiting Cgroup2
	t.tg.signalHandlers.mu.Lock()
	if t.stopCountsAsFrozen() {
		delta, waiting = t.resolveFreezeCreditSigLocked()
	}
	t.tg.signalHandlers.mu.Unlock()
	if waiting != nil {
		waiting.ApplyFreezeCreditDelta(t, delta)
	}
}
