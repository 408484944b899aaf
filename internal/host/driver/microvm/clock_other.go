//go:build !amd64

package microvm

// ticks is never called, since Find refuses this architecture.
func ticks() int64 { return 0 }
