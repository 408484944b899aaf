// Package unpacked says where in a cache the programs of a bundle are. It is apart from them, so that the runner does not carry itself.
package unpacked

import (
	"path/filepath"
	"strings"
)

// Runtime is where the unpacked programs are.
type Runtime struct {
	Runsc string `json:"runsc"`
	// BootImage is an EROFS image that holds the guest agent.
	BootImage string `json:"boot_image"`
	// Version changes when either does.
	Version string `json:"version"`
	// Runner is this release's. No checkpoint depends on it.
	Runner string `json:"-"`
}

// Folders returns where in a cache the two parts of a version are.
func Folders(cache, version string) (gvisor, guest string) {
	gvisor, guest, _ = strings.Cut(filepath.Base(version), "+")
	return filepath.Join(cache, "runtimes", gvisor), filepath.Join(cache, "runtimes", guest)
}

// At returns the runtime of a version, which may be an earlier release's, whether or not the cache has it.
func At(cache, version string) Runtime {
	gvisor, guest := Folders(cache, version)
	return Runtime{Runsc: filepath.Join(gvisor, "runsc"), BootImage: filepath.Join(guest, "boot.erofs"), Version: version}
}
