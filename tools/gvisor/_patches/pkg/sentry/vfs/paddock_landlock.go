package vfs

// InUse reports whether a Landlock rule refers to the slot's file.
func (s *LandlockFileSlot) InUse() bool { return s.ptr.Load() != nil }
