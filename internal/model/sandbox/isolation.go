package sandbox

import "github.com/paddock-run/paddock/internal/model/errdefs"

// Isolation is the kind of wall around a sandbox.
type Isolation string

// The kinds: a kernel in user space, and a virtual machine.
const (
	GVisor  Isolation = "gvisor"
	MicroVM Isolation = "microvm"
)

// Validate refuses a kind that there is not.
func (i Isolation) Validate() error {
	if i != GVisor && i != MicroVM {
		return errdefs.New(errdefs.Invalid, "there is no isolation %.40q", i).WithHint("use %q or %q", GVisor, MicroVM)
	}
	return nil
}

// ValidateRequirement refuses what no team or key can require. The empty kind requires nothing.
func (i Isolation) ValidateRequirement() error {
	if i != "" && i != MicroVM {
		return errdefs.New(errdefs.Invalid, "%.40q cannot be required", i).WithHint("use %q", MicroVM)
	}
	return nil
}

// Meets reports whether the kind will do where another, or none, is required.
func (i Isolation) Meets(required Isolation) bool { return required == "" || i == required }

// Backend is what a sandbox really runs behind. Walls are public: add, but never rename.
type Backend string

// The walls.
const (
	BackendGVisor              Backend = "gvisor"
	BackendFirecracker         Backend = "firecracker"
	BackendFirecrackerUnjailed Backend = "firecracker_unjailed"
	BackendQEMU                Backend = "qemu"
	// BackendQEMUEmulated is not a security boundary.
	BackendQEMUEmulated Backend = "qemu_emulated"
)
