package microvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// The accelerators. KVM is hardware virtualization, and TCG is QEMU's emulator.
const (
	KVM = "kvm"
	TCG = "tcg"
)

const (
	defaultBootTimeout         = 20 * time.Second
	defaultEmulatedBootTimeout = 2 * time.Minute

	minQEMUVersion = "7.2"
	// minFirecrackerVersion is the first release that returns a guest's free memory to the host.
	minFirecrackerVersion = "1.14"
)

// Settings are the operator's choices for microVMs. The zero value selects the defaults.
type Settings struct {
	// Monitor is Firecracker or QEMU. If it is empty, Firecracker is used where it can run, and QEMU elsewhere.
	Monitor string
	// Accel is KVM or TCG. Empty means KVM.
	Accel string
	// Unjailed lets Firecracker run on a host where its jailer cannot.
	Unjailed    bool
	BootTimeout time.Duration
}

// Validate rejects settings that would be wrong on every host.
func (s Settings) Validate() error {
	if s.Monitor != "" && s.Monitor != Firecracker && s.Monitor != QEMU {
		return fmt.Errorf("microvm-monitor is %q; use %s or %s", s.Monitor, Firecracker, QEMU)
	}
	if s.Accel != "" && s.Accel != KVM && s.Accel != TCG {
		return fmt.Errorf("microvm-accel is %q; use %s, or %s for tests", s.Accel, KVM, TCG)
	}
	if s.Accel == TCG && s.Monitor == Firecracker {
		return errors.New("microvm-accel is tcg, which only QEMU supports; leave out microvm-monitor")
	}
	return nil
}

// UnavailablePrefix begins the message of every error that Find returns.
const UnavailablePrefix = "this host cannot run microVMs: "

func unavailable(format string, args ...any) *errdefs.Error {
	return errdefs.New(errdefs.IsolationUnavailable, UnavailablePrefix+format, args...)
}

// Find returns a driver for the best monitor that is installed on this host. The caller must still set the driver's
// Kernel and Initramfs. Only a boot proves that the driver works.
func Find(ctx context.Context, settings Settings, rootless bool) (*Driver, error) {
	if runtime.GOARCH != "amd64" {
		return nil, unavailable("they need x86-64, and this host is %s", runtime.GOARCH).WithHint("use gvisor")
	}

	d := &Driver{Emulated: settings.Accel == TCG, Rootless: rootless, CPU: cpuModel()}
	if d.Emulated {
		settings.Monitor = QEMU
		d.ClockRate = measureTSCRate()
		d.BootTimeout = cmp.Or(settings.BootTimeout, defaultEmulatedBootTimeout)
	} else {
		if err := checkKVM(); err != nil {
			return nil, err
		}
		d.BootTimeout = cmp.Or(settings.BootTimeout, defaultBootTimeout)
	}

	if err := d.chooseMonitor(ctx, settings); err != nil {
		return nil, err
	}
	// mkfs.ext4 is a symlink to mke2fs, which chooses the file system by the name that it is run under.
	d.Mkfs = findProgram("mkfs.ext4")
	if d.Mkfs == "" {
		return nil, unavailable("mkfs.ext4 is not installed").WithHint("install e2fsprogs")
	}
	return d, nil
}

func checkKVM() error {
	const hint = "use bare metal or a virtual machine with nested virtualisation, or use gvisor"
	f, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	switch {
	case err == nil:
		return f.Close()
	case errors.Is(err, fs.ErrPermission):
		return unavailable("the server's user may not open /dev/kvm").
			WithHint("add that user to the group kvm, and start the server again")
	case errors.Is(err, fs.ErrNotExist):
		return unavailable("there is no /dev/kvm").WithHint(hint)
	default:
		return unavailable("%v", err).WithHint(hint)
	}
}

func (d *Driver) chooseMonitor(ctx context.Context, settings Settings) error {
	if settings.Monitor == QEMU {
		return d.useQEMU(ctx)
	}
	firecrackerErr := d.useFirecracker(ctx, settings.Unjailed)
	if firecrackerErr == nil || settings.Monitor == Firecracker {
		return firecrackerErr
	}

	firecrackerInstalled := d.Program != ""
	qemuErr := d.useQEMU(ctx)
	if !firecrackerInstalled {
		return qemuErr
	}
	// An operator who installed Firecracker wants to know what is wrong with it, whether or not QEMU works.
	if qemuErr != nil {
		return firecrackerErr
	}
	d.FallbackReason = errdefs.From(firecrackerErr)
	return nil
}

func (d *Driver) useQEMU(ctx context.Context) error {
	d.Monitor = QEMU
	d.Jailer = ""
	d.Program = findRealProgram("qemu-system-x86_64")
	if d.Program == "" {
		return unavailable("qemu-system-x86_64 is not installed").
			WithHint("install QEMU (on Debian, qemu-system-x86), or Firecracker with its jailer")
	}
	return d.detectVersion(ctx, minQEMUVersion)
}

func (d *Driver) useFirecracker(ctx context.Context, allowUnjailed bool) error {
	d.Monitor = Firecracker
	d.Program = findRealProgram("firecracker")
	if d.Program == "" {
		return unavailable("firecracker is not installed").WithHint("put firecracker and jailer on the server's PATH")
	}

	const alternative = ", or accept weaker isolation with --microvm-unjailed"
	d.Jailer = findRealProgram("jailer")
	switch {
	case allowUnjailed && (d.Jailer == "" || d.Rootless):
		d.Jailer = ""
	case d.Jailer == "":
		return unavailable("Firecracker's jailer is not installed").
			WithHint("put jailer on the server's PATH" + alternative)
	case d.Rootless:
		return unavailable("Firecracker's jailer needs root").WithHint("run the server as root" + alternative)
	}
	return d.detectVersion(ctx, minFirecrackerVersion)
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

// detectVersion sets d.Version from the output of the monitor, and rejects a version before minVersion.
func (d *Driver) detectVersion(ctx context.Context, minVersion string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	out, err := exec.CommandContext(ctx, d.Program, "--version").CombinedOutput()
	d.Version = string(versionPattern.Find(out))
	if err != nil || d.Version == "" {
		result := cmp.Or(string(out), fmt.Sprint(err))
		return unavailable("`%s --version` gave %.200q", d.Program, result).WithHint("install the program again")
	}
	if semver.Compare("v"+d.Version, "v"+minVersion) < 0 {
		return unavailable("%s is version %s", d.Program, d.Version).WithHint("install %s or later", minVersion)
	}
	return nil
}

// findProgram returns the path of a program, or "" if it is not installed. It also searches the sbin directories,
// which an ordinary user's PATH lacks.
func findProgram(name string) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

// findRealProgram is like findProgram, but resolves symlinks. A jail only contains a program under its real name.
func findRealProgram(name string) string {
	path := findProgram(name)
	if path == "" {
		return ""
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// cpuModel identifies the host's CPU for Driver.Runtime. It leaves out the CPU's flags, because a microcode update
// can add flags.
func cpuModel() string {
	content, _ := os.ReadFile("/proc/cpuinfo")
	firstCPU, _, _ := strings.Cut(string(content), "\n\n")

	var parts []string
	for line := range strings.Lines(firstCPU) {
		key, value, _ := strings.Cut(line, ":")
		switch strings.TrimSpace(key) {
		case "cpu family", "model", "model name":
			parts = append(parts, strings.TrimSpace(value))
		}
	}
	return strings.Join(parts, "/")
}
