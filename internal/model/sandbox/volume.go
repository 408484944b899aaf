package sandbox

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Limits on volumes.
const (
	DefaultVolumeSize = 10 << 30
	MinVolumeSize     = 1 << 20
	MaxVolumeSize     = 256 << 30
	MaxMounts         = 16

	maxPathLength      = 4096
	maxMountPathLength = 1024
)

// Volume is the record of a directory tree that outlives sandboxes.
type Volume struct {
	ID   string
	Team string
	Name string
	// Lineage is the ID of the first of the volumes that share an encryption key and their chunks.
	Lineage string
	// Parent is the volume that this one is a copy of.
	Parent string
	// Sandbox is set if the volume is the branch that a fork got. Such a volume is deleted with its sandbox.
	Sandbox string
	Size    int64
	// Head is the newest version in the chunk store.
	Head      string
	CreatedAt time.Time
}

// Mount attaches a volume to a sandbox. It is a stored format: add, but never rename.
type Mount struct {
	// Volume is an ID, and Name is what that volume was called when it was mounted.
	Volume   string `json:"volume"`
	Name     string `json:"name,omitempty"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// Base is the version of a writable volume that the sandbox began with.
	Base string `json:"base,omitempty"`
}

// IsWithin reports whether a clean path is dir or lies below it.
func IsWithin(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// ValidatePath refuses a path that no file in a snapshot or a volume can have.
func ValidatePath(name string) error {
	if name == "" || len(name) > maxPathLength || strings.ContainsRune(name, 0) {
		return errdefs.New(errdefs.Invalid, "the path is empty, over 4096 bytes, or has a NUL byte").
			WithHint("check the path")
	}
	return nil
}

// NormalizeMounts validates the mounts of one sandbox, cleans their paths, and sorts the mounts by path.
func NormalizeMounts(mounts []Mount) error {
	if len(mounts) > MaxMounts {
		return errdefs.New(errdefs.Invalid, "there are %d volumes", len(mounts)).WithHint("give at most %d", MaxMounts)
	}
	for i := range mounts {
		mount := &mounts[i]
		if !path.IsAbs(mount.Path) || len(mount.Path) > maxMountPathLength || !isPlainText(mount.Path) {
			return errdefs.New(errdefs.Invalid, "a volume cannot be mounted at %.80q", mount.Path).
				WithHint("give an absolute path, as in data:/data")
		}
		mount.Path = path.Clean(mount.Path)
		if isSystemPath(mount.Path) {
			return errdefs.New(errdefs.Invalid, "a volume cannot be mounted at %s, which the sandbox needs", mount.Path).
				WithHint("choose another path, such as /data")
		}
		for _, other := range mounts[:i] {
			if IsWithin(mount.Path, other.Path) || IsWithin(other.Path, mount.Path) || mount.Volume == other.Volume {
				return errdefs.New(errdefs.Invalid,
					"the mounts at %s and %s overlap, or are of the same volume", other.Path, mount.Path).
					WithHint("give each volume one path of its own")
			}
		}
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	return nil
}

func isSystemPath(name string) bool {
	return name == "/" || name == "/etc" || IsWithin(name, "/proc") || IsWithin(name, "/sys") || IsWithin(name, "/dev")
}

// Layout describes mounts as far as a checkpoint depends on them: by their paths, and whether each is read-only.
func Layout(mounts []Mount) []string {
	var layout []string
	for _, mount := range mounts {
		if mount.ReadOnly {
			layout = append(layout, mount.Path+":ro")
		} else {
			layout = append(layout, mount.Path)
		}
	}
	return layout
}
