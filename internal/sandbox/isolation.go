package sandbox

import "github.com/paddock-run/paddock/internal/fault"

// Isolation is the kind of wall around a sandbox.
type Isolation string

// The kinds: a kernel in user space, and a virtual machine.
const (
	GVisor  Isolation = "gvisor"
	MicroVM Isolation = "microvm"
)

// Check refuses a kind that there is not.
func (i Isolation) Check() error {
	if i != GVisor && i != MicroVM {
		return fault.New(fault.Invalid, "there is no isolation %.40q", i).Next("use %q or %q", GVisor, MicroVM)
	}
	return nil
}

// CheckRequired refuses what no team or key can require. The empty kind requires nothing.
func (i Isolation) CheckRequired() error {
	if i != "" && i != MicroVM {
		return fault.New(fault.Invalid, "%.40q cannot be required", i).Next("use %q", MicroVM)
	}
	return nil
}

// Meets reports whether the kind will do where another, or none, is required.
func (i Isolation) Meets(required Isolation) bool { return required == "" || i == required }

// Wall is what a sandbox really runs behind. Walls are public: add, but never rename.
type Wall string

// The walls.
const (
	WallGVisor      Wall = "gvisor"
	WallFirecracker Wall = "firecracker"
	WallUnjailed    Wall = "firecracker_unjailed"
	WallQEMU        Wall = "qemu"
	// WallEmulated is not a security boundary.
	WallEmulated Wall = "qemu_emulated"
)
