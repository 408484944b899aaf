// Package thread runs code that changes its own thread's namespaces, cgroups or
// CPUs, so that a child process inherits them and the rest of the program does not.
package thread

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Disposable runs fn on a thread that ends with it.
func Disposable(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			result <- fn() // returning while locked ends the thread
			return
		}
		// The main thread never ends and stands for the whole process. Holding it
		// forces the next goroutine on to another.
		defer runtime.UnlockOSThread()
		result <- Disposable(fn)
	}()
	return <-result
}
