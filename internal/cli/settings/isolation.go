package settings

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// isolationSettings choose the default isolation and configure microVMs.
type isolationSettings struct{}

func (isolationSettings) register(flags *pflag.FlagSet, config *server.Config) {
	vm := &config.MicroVM
	flags.StringVar((*string)(&config.DefaultIsolation), "default-isolation", string(sandbox.GVisor),
		"the `kind` of isolation for sandboxes that do not choose one: gvisor or microvm")
	flags.StringVar(&vm.Monitor, "microvm-monitor", "",
		"the `program` that runs microVMs: firecracker or qemu (default the first that works)")
	flags.StringVar(&config.MicroVMKernel, "microvm-kernel", "",
		"the kernel `file` for microVMs: a vmlinux, a bzImage or a .deb (default Debian's cloud kernel)")
	flags.BoolVar(&vm.Unjailed, "microvm-unjailed", false, "use Firecracker even if its jailer is missing or cannot run")
	flags.Var(cmdline.Duration((*paddock.Duration)(&vm.BootTimeout)), "microvm-boot-timeout",
		"how long a microVM's kernel may take to boot (default 20s, or 2m when emulated)")
	flags.StringVar(&vm.Accel, "microvm-accel", "kvm",
		"the `accelerator`: kvm, or tcg for emulation, which is only for tests and is not a security boundary")
}

func (isolationSettings) apply(config *server.Config) error {
	if err := config.DefaultIsolation.Validate(); err != nil {
		return fmt.Errorf("default-isolation: %w", err)
	}
	if config.MicroVMKernel != "" {
		kernel, err := filepath.Abs(config.MicroVMKernel)
		if err != nil {
			return fmt.Errorf("microvm-kernel: %w", err)
		}
		config.MicroVMKernel = kernel
	}
	return config.MicroVM.Validate()
}
