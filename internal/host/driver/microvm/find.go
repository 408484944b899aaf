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

// The accelerators.
const (
	KVM = "kvm"
	TCG = "tcg"
)

// Settings are the operator's. The zero value is the default.
type Settings struct {
	// Monitor is empty for Firecracker if it can be used, and else QEMU.
	Monitor string
	Accel   string
	// Unjailed lets Firecracker run where its jailer cannot.
	Unjailed    bool
	BootTimeout time.Duration
}

// Check refuses settings that are wrong on any host.
func (s Settings) Check() error {
	switch {
	case s.Monitor != "" && s.Monitor != Firecracker && s.Monitor != QEMU:
		return fmt.Errorf("microvm-monitor is %q; use %s or %s", s.Monitor, Firecracker, QEMU)
	case s.Accel != "" && s.Accel != KVM && s.Accel != TCG:
		return fmt.Errorf("microvm-accel is %q; use %s, or %s for tests", s.Accel, KVM, TCG)
	case s.Accel == TCG && s.Monitor == Firecracker:
		return errors.New("microvm-accel is tcg, which only QEMU has; leave out microvm-monitor")
	}
	return nil
}

// Refusal begins each error of Find.
const Refusal = "this host cannot run microVMs: "

func unavailable(format string, args ...any) *errdefs.Error {
	return errdefs.New(errdefs.IsolationUnavailable, Refusal+format, args...)
}

// Find returns the driver that this host's programs allow, with no kernel yet. Only a boot shows that it works.
func Find(ctx context.Context, s Settings, rootless bool) (*Driver, error) {
	d := &Driver{Emulated: s.Accel == TCG, Rootless: rootless, CPU: cpuModel(), BootTimeout: cmp.Or(s.BootTimeout, 20*time.Second)}
	if runtime.GOARCH != "amd64" {
		return nil, unavailable("they need x86-64, and it is %s", runtime.GOARCH).WithHint("use gvisor")
	}
	if d.Emulated {
		s.Monitor = QEMU
		d.ClockRate = clockRate()
		d.BootTimeout = cmp.Or(s.BootTimeout, 2*time.Minute)
	} else if err := openKVM(); err != nil {
		return nil, err
	}
	if err := d.choose(ctx, s); err != nil {
		return nil, err
	}
	d.Mkfs = locate("mkfs.ext4", false)
	if d.Mkfs == "" {
		return nil, unavailable("mkfs.ext4 is not installed").WithHint("install e2fsprogs")
	}
	return d, nil
}

func openKVM() error {
	f, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	switch {
	case err == nil:
		return f.Close()
	case errors.Is(err, fs.ErrPermission):
		return unavailable("the server's user may not open /dev/kvm").WithHint("add that user to the group kvm, and start the server again")
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("there is no /dev/kvm")
	}
	return unavailable("%v", err).WithHint("use bare metal, or a virtual machine with nested virtualisation; or use gvisor")
}

func (d *Driver) choose(ctx context.Context, s Settings) error {
	if s.Monitor == QEMU {
		return d.useQEMU(ctx)
	}
	err := d.useFirecracker(ctx, s.Unjailed)
	if err == nil || s.Monitor == Firecracker {
		return err
	}
	installed := d.Program != ""
	d.Jailer = ""
	if d.useQEMU(ctx) == nil {
		if installed {
			d.Passed = errdefs.From(err)
		}
		return nil
	} else if installed {
		return err
	}
	return d.useQEMU(ctx)
}

func (d *Driver) useQEMU(ctx context.Context) error {
	d.Monitor = QEMU
	d.Program = locate("qemu-system-x86_64", true)
	if d.Program == "" {
		return unavailable("qemu-system-x86_64 is not installed").WithHint("install QEMU (on Debian, qemu-system-x86), or Firecracker with its jailer")
	}
	return d.askVersion(ctx, "7.2")
}

func (d *Driver) useFirecracker(ctx context.Context, unjailed bool) error {
	d.Monitor = Firecracker
	d.Program = locate("firecracker", true)
	if d.Program == "" {
		return unavailable("firecracker is not installed").WithHint("put it and its jailer on the server's PATH")
	}
	const waiver = ", or accept a thinner wall with --microvm-unjailed"
	d.Jailer = locate("jailer", true)
	switch {
	case unjailed && (d.Jailer == "" || d.Rootless):
		d.Jailer = ""
	case d.Jailer == "":
		return unavailable("Firecracker's jailer is not installed").WithHint("put jailer on the server's PATH" + waiver)
	case d.Rootless:
		return unavailable("Firecracker's jailer needs root").WithHint("run the server as root" + waiver)
	}
	return d.askVersion(ctx, "1.14") // the first that gives free memory back
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

func (d *Driver) askVersion(ctx context.Context, least string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, d.Program, "--version").CombinedOutput()
	d.Version = string(versionPattern.Find(out))
	if err != nil || d.Version == "" {
		return unavailable("`%s --version` gave %.200q", d.Program, cmp.Or(string(out), fmt.Sprint(err))).WithHint("install it again")
	} else if semver.Compare("v"+d.Version, "v"+least) < 0 {
		return unavailable("%s is version %s", d.Program, d.Version).WithHint("install %s or later", least)
	}
	return nil
}

// locate also looks where an ordinary user's PATH does not. A jail has a program only under its real name.
func locate(name string, resolve bool) string {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			if target, err := filepath.EvalSymlinks(path); resolve && err == nil {
				return target
			}
			return path
		}
	}
	return ""
}

// cpuModel leaves out the flags, to which an update of microcode adds.
func cpuModel() string {
	content, _ := os.ReadFile("/proc/cpuinfo")
	first, _, _ := strings.Cut(string(content), "\n\n")
	var parts []string
	for line := range strings.Lines(first) {
		key, value, _ := strings.Cut(line, ":")
		key = strings.TrimSpace(key)
		if key == "cpu family" || key == "model" || key == "model name" {
			parts = append(parts, strings.TrimSpace(value))
		}
	}
	return strings.Join(parts, "/")
}
