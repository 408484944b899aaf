// Package gctune delays a program's first garbage collection. By default that collection runs while libraries are
// still being initialized, where it frees nothing and slows the start of every CLI command.
//
// Import the package for its side effect. It has so few dependencies that Go initializes it before the large
// libraries.
package gctune

import (
	"runtime"
	"runtime/debug"
)

func init() { //nolint:gochecknoinits // main runs after the libraries have been initialized
	usual := debug.SetGCPercent(400)

	// The first collection frees this object, and its cleanup then restores the usual setting.
	sentinel := new([64]byte)
	runtime.AddCleanup(sentinel, func(percent int) { debug.SetGCPercent(percent) }, usual)
}
