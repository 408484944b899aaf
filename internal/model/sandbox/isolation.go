package sandbox

import "github.com/paddock-run/paddock/internal/model/errdefs"

// Isolation is the kind of boundary between a sandbox and its host.
type Isolation string

const (
	// GVisor is a kernel that runs in user space.
	GVisor Isolation = "gvisor"
	// MicroVM is a small virtual machine with a Linux kernel of its own.
	MicroVM Isolation = "microvm"
)

// Validate refuses an unknown isolation.
func (i Isolation) Validate() error {
	if i != GVisor && i != MicroVM {
		return errdefs.New(errdefs.Invalid, "there is no isolation %.40q", i).WithHint("use %q or %q", GVisor, MicroVM)
	}
	return nil
}

// ValidateRequirement refuses an isolation that a team or an API key cannot require. The empty value requires nothing.
func (i Isolation) ValidateRequirement() error {
	if i != "" && i != MicroVM {
		return errdefs.New(errdefs.Invalid, "the isolation %.40q cannot be required", i).WithHint("use %q", MicroVM)
	}
	return nil
}

// Meets reports whether the isolation satisfies a requirement, which may be empty.
func (i Isolation) Meets(required Isolation) bool { return required == "" || i == required }

// Backend is the program that really provides a sandbox's isolation. The API shows it in the field "wall".
type Backend string

// The backends. They are public: add, but never rename.
const (
	BackendGVisor              Backend = "gvisor"
	BackendFirecracker         Backend = "firecracker"
	BackendFirecrackerUnjailed Backend = "firecracker_unjailed"
	BackendQEMU                Backend = "qemu"
	// BackendQEMUEmulated is not a security boundary.
	BackendQEMUEmulated Backend = "qemu_emulated"
)
