package kernel

// SetSleeping records whether the task is blocked in nanosleep(2) or clock_nanosleep(2). The flag is not saved in a
// checkpoint, because a restored task restarts the call and sets the flag again.
func (t *Task) SetSleeping(sleeping bool) { t.sleeping.Store(sleeping) }

// Sleeping reports what SetSleeping last recorded.
func (t *Task) Sleeping() bool { return t.sleeping.Load() }
