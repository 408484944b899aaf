package cli

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func registerWalls(flags *pflag.FlagSet, c *server.Config) {
	vm := &c.MicroVM
	flags.StringVar((*string)(&c.DefaultIsolation), "default-isolation", string(sandbox.GVisor), "the `kind` of wall for a sandbox that names none: gvisor or microvm")
	flags.StringVar(&vm.Monitor, "microvm-monitor", "", "the `program` that runs microVMs: firecracker or qemu (default the first that can be used)")
	flags.StringVar(&c.MicroVMKernel, "microvm-kernel", "", "the `file` of their kernel: a vmlinux, a bzImage or a .deb (default Debian's cloud kernel)")
	flags.BoolVar(&vm.Unjailed, "microvm-unjailed", false, "run Firecracker even where its jailer is missing or cannot run")
	flags.Var(durationFlag((*paddock.Duration)(&vm.BootTimeout)), "microvm-boot-timeout", "how long a kernel may take to boot (default 20s, or 2m if emulated)")
	flags.StringVar(&vm.Accel, "microvm-accel", "kvm", "the `accelerator`: kvm, or tcg to emulate, which is for tests and is not a security boundary")
}

func checkWalls(c *server.Config) (err error) {
	if c.MicroVMKernel != "" {
		c.MicroVMKernel, err = filepath.Abs(c.MicroVMKernel)
	}
	if err := c.DefaultIsolation.Validate(); err != nil {
		return fmt.Errorf("default-isolation: %w", err)
	}
	return cmp.Or(err, c.MicroVM.Validate())
}

func describeWall(b paddock.SandboxInfo) string {
	switch sandbox.Backend(b.Wall) {
	case "", sandbox.BackendGVisor:
		return b.Isolation
	case sandbox.BackendQEMUEmulated:
		return b.Isolation + " (emulated by QEMU: not a security boundary)"
	default:
		return b.Isolation + " (" + b.Wall + ")"
	}
}
