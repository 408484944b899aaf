// Package unpacked describes where in a cache the programs of package bundle are unpacked. It runs in the server and
// in the runner. It is separate from package bundle so that the runner does not embed a copy of itself.
package unpacked

import (
	"path/filepath"
	"strings"
)

// RunnerProgram is the file name of the runner within its part's directory.
const RunnerProgram = "paddock-runner"

// Runtime holds the paths of the unpacked programs. It is stored in each runner's config file.
type Runtime struct {
	// Runsc is gVisor's command.
	Runsc string `json:"runsc"`
	// BootImage is an EROFS image that contains the guest agent.
	BootImage string `json:"boot_image"`
	// Version is the directory names of gVisor and of the boot image, joined by "+". Checkpoints record it.
	Version string `json:"version"`
	// Runner is the runner program of the present release. It is not part of Version, because no checkpoint depends
	// on the runner.
	Runner string `json:"-"`
}

// PartDir returns the directory in a cache of the part with the given name, such as "guest-0123456789abcdef".
func PartDir(cache, name string) string { return filepath.Join(cache, "runtimes", name) }

// Dirs returns the directories in a cache of the two parts that make up a version.
func Dirs(cache, version string) (gvisorDir, guestDir string) {
	gvisor, guest, _ := strings.Cut(filepath.Base(version), "+")
	return PartDir(cache, gvisor), PartDir(cache, guest)
}

// At returns the paths of a version, which may come from an earlier release. It does not check that the cache has
// the files, and it leaves Runner empty.
func At(cache, version string) Runtime {
	gvisorDir, guestDir := Dirs(cache, version)
	return Runtime{
		Runsc:     filepath.Join(gvisorDir, "runsc"),
		BootImage: filepath.Join(guestDir, "boot.erofs"),
		Version:   version,
	}
}
