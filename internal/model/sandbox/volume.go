package sandbox

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Bounds on volumes.
const (
	DefaultVolumeSize = 10 << 30
	MinVolumeSize     = 1 << 20
	MaxVolumeSize     = 256 << 30
	MaxMounts         = 16
)

// Volume is the record of a tree that outlives sandboxes.
type Volume struct {
	ID, Team, Name string
	// Lineage is the ID of the first of the volumes that share a key and their chunks.
	Lineage string
	// Parent is the volume that it is a copy of. Sandbox is set for a fork's branch, which goes when that does.
	Parent, Sandbox string
	Size            int64
	// Head is its newest version in the storage.
	Head      string
	CreatedAt time.Time
}

// Mount is a volume in a sandbox. It is a stored format: add, but never rename.
type Mount struct {
	// Volume is an ID, and Name what that was called.
	Volume   string `json:"volume"`
	Name     string `json:"name,omitempty"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// Base is the version that the sandbox began with, if it may write.
	Base string `json:"base,omitempty"`
}

// IsWithin reports whether a clean path is dir or lies within it.
func IsWithin(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// ValidatePath refuses what no file in a snapshot or a volume can be called.
func ValidatePath(name string) error {
	if name == "" || len(name) > 4096 || strings.ContainsRune(name, 0) {
		return errdefs.New(errdefs.Invalid, "the path is empty, over 4096 bytes, or has a NUL byte").WithHint("check the path")
	}
	return nil
}

// NormalizeMounts tidies the paths of some mounts, and sorts by them.
func NormalizeMounts(mounts []Mount) error {
	if len(mounts) > MaxMounts {
		return errdefs.New(errdefs.Invalid, "there are %d volumes", len(mounts)).WithHint("give at most %d", MaxMounts)
	}
	for i := range mounts {
		m := &mounts[i]
		if !path.IsAbs(m.Path) || len(m.Path) > 1024 || !plainText(m.Path) {
			return errdefs.New(errdefs.Invalid, "a volume cannot be mounted at %.80q", m.Path).WithHint("give an absolute path, as in data:/data")
		}
		m.Path = path.Clean(m.Path)
		if m.Path == "/" || m.Path == "/etc" || slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, func(dir string) bool { return IsWithin(m.Path, dir) }) {
			return errdefs.New(errdefs.Invalid, "a volume cannot be mounted at %s, which the sandbox needs", m.Path).WithHint("choose another path, such as /data")
		}
		for _, other := range mounts[:i] {
			if IsWithin(m.Path, other.Path) || IsWithin(other.Path, m.Path) || m.Volume == other.Volume {
				return errdefs.New(errdefs.Invalid, "the mounts at %s and %s overlap, or are of one volume", other.Path, m.Path).WithHint("give each volume one path of its own")
			}
		}
	}
	slices.SortFunc(mounts, func(a, b Mount) int { return strings.Compare(a.Path, b.Path) })
	return nil
}

// Layout describes mounts as far as a checkpoint depends on them.
func Layout(mounts []Mount) (layout []string) {
	for _, m := range mounts {
		if m.ReadOnly {
			m.Path += ":ro"
		}
		layout = append(layout, m.Path)
	}
	return layout
}
