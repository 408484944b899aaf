//go:build slow

package hosts

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/test/harness"
)

// The host is an emulated virtual machine with no network, so the test does not need KVM.
func TestTheDebOnAHostWithSystemdAndCgroupV2(t *testing.T) {
	dir, err := harness.TempDir()
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	root := filepath.Join(dir, "root")
	disk := filepath.Join(dir, "disk")
	mmdebstrap(t, root, "--include=systemd-sysv,dbus-user-session,libpam-systemd,kmod,jq,passwd,procps,"+
		"tiny-initramfs,linux-image-cloud-amd64")

	base, err := harness.Base()
	require.NoError(t, err)
	manifests, _ := filepath.Glob(filepath.Join(harness.Cache(), "templates", "*"))
	for target, sources := range map[string][]string{
		"root":                        {released(t, "*.deb"), "testdata/systemd.sh"},
		"var/cache/paddock/images":    {image.Cache{Dir: harness.Cache()}.ImagePath(base.Image)},
		"var/cache/paddock/templates": manifests,
	} {
		args := []string{"-D", "-m", "644", "-t", filepath.Join(root, target)}
		succeed(t, exec.Command("install", append(args, sources...)...))
	}
	require.NoError(t, os.WriteFile(filepath.Join(root, "etc/systemd/system/check.service"), []byte(`[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=reboot-immediate
FailureAction=reboot-immediate
[Service]
ExecStart=/bin/bash /root/systemd.sh
StandardOutput=file:/dev/ttyS1
`), 0o644))
	succeed(t, exec.Command("/usr/sbin/mkfs.ext4", "-q", "-d", root, disk, "8G"))

	// The kernel is told the clock's rate, because an emulated kernel can hang while measuring it. CMPXCHG16B is disabled,
	// because QEMU 7.2 corrupts the flags in that instruction.
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	require.NoError(t, err)
	megahertz := regexp.MustCompile(`cpu MHz\s*: (\d+)`).FindSubmatch(cpuinfo)
	require.NotNil(t, megahertz)
	kernelArgs := "root=/dev/nvme0n1 rw console=ttyS0 panic=-1 mitigations=off clearcpuid=cx16 " +
		"systemd.unit=check.service systemd.mask=serial-getty@ttyS0.service tsc=reliable tsc_early_khz=" +
		string(megahertz[1]) + "000"

	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	result := harness.Run(exec.CommandContext(ctx, "qemu-system-x86_64",
		// With a thread per CPU, one CPU can run code that the kernel is patching on the other, and panic.
		"-accel", "tcg,thread=single",
		"-cpu", "Haswell-v4", "-smp", "2", "-m", "4096",
		"-nodefaults", "-display", "none", "-no-reboot",
		"-serial", "file:"+filepath.Join(dir, "console"),
		"-serial", "stdio",
		"-kernel", filepath.Join(root, "vmlinuz"),
		"-drive", "file="+disk+",format=raw,if=none,id=disk,cache=unsafe",
		"-device", "nvme,drive=disk,serial=1",
		"-append", kernelArgs,
	))
	console, _ := os.ReadFile(filepath.Join(dir, "console"))
	require.True(t, strings.Contains(result.Stdout, "every check passed"),
		"%s\n%s\n%s", console[max(len(console)-8000, 0):], result.Stderr, result.Stdout)
}
