// Package thread runs code that changes the namespaces, cgroups or CPU affinity of its own OS thread. A child process
// started from that thread inherits the changes, and the rest of the program does not. It runs in the server and in
// the runner.
package thread

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Disposable runs fn on an OS thread that is destroyed when fn returns, and returns the error of fn.
func Disposable(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			// Go destroys the thread of a goroutine that returns while still locked to it.
			result <- fn()
			return
		}

		// This is the main thread, which Go never destroys and whose state /proc reports for the whole process.
		// Keeping the main thread locked forces the second attempt onto another thread.
		defer runtime.UnlockOSThread()
		result <- Disposable(fn)
	}()
	return <-result
}
