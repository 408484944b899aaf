// Package gctune puts off a program's first garbage collection, which would else come while its libraries are
// still being initialised and free nothing. Import it for that effect. It needs so little that Go initialises it early.
package gctune

import (
	"runtime"
	"runtime/debug"
)

func init() { //nolint:gochecknoinits // main would be too late
	usual := debug.SetGCPercent(400)
	runtime.AddCleanup(new([64]byte), func(usual int) { debug.SetGCPercent(usual) }, usual)
}
