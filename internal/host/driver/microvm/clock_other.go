//go:build !amd64

package microvm

// readTSC is never called, because Find rejects every architecture but x86-64.
func readTSC() int64 { return 0 }
