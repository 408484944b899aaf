//go:build slow

package microvm_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/driver/drivertest"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/driver/microvm/kernel"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/test/harness"
)

func TestMicroVMUnderQEMU(t *testing.T) {
	runSuite(t, microvm.Settings{Monitor: microvm.QEMU, Accel: os.Getenv("PADDOCK_MICROVM_ACCEL")})
}

func TestMicroVMUnderFirecracker(t *testing.T) {
	for _, program := range []string{"firecracker", "jailer"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not on PATH, and no package source has it", program)
		}
	}
	if os.Getenv("PADDOCK_MICROVM_ACCEL") == microvm.TCG {
		t.Skip("Firecracker needs KVM: set PADDOCK_MICROVM_ACCEL=kvm")
	}
	runSuite(t, microvm.Settings{Monitor: microvm.Firecracker})
}

type suite struct {
	drivertest.Suite

	driver *microvm.Driver
	// checkpoint is the checkpoint of a guest that has a 64 MiB file in /dev/shm.
	checkpoint string
}

func runSuite(t *testing.T, settings microvm.Settings) {
	require.Zero(t, os.Geteuid(), "these tests need root; the end-to-end tests cover an ordinary user")
	base, err := harness.Base()
	require.NoError(t, err)
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)

	// This allows for KVM inside a host that is itself emulated.
	settings.BootTimeout = 5 * time.Minute
	d, err := microvm.Find(t.Context(), settings, false)
	require.NoError(t, err)
	files, err := kernel.Source{Cache: harness.Cache(), BootImage: runtime.BootImage}.BootFiles(t.Context())
	require.NoError(t, err)
	d.Kernel = files.Kernel
	d.Initramfs = files.Initramfs
	t.Log(d.Program, d.Version, d.Backend())

	s := suite{
		Suite:      drivertest.Suite{Driver: d, Image: image.Cache{Dir: harness.Cache()}.ImagePath(base.Image)},
		driver:     d,
		checkpoint: t.TempDir(),
	}
	s.Run(t)

	parent := s.Start(t, "")
	parent.Sh("head -c 64M /dev/zero | tr '\\0' x >/dev/shm/ballast")
	require.NoError(t, parent.Checkpoint(t.Context(), s.checkpoint))
	parent.Stop()
	t.Run("children share clean pages, return free pages, and never change the checkpoint", s.testMemory)
	t.Run("the monitor is confined", s.testConfinement)
	t.Run("killing the monitor ends the guest", s.testCrash)
	t.Run("a guest that panics or never comes up says so", s.testFailedBoot)

	require.Empty(t, s.monitors())
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	require.NoError(t, err)
	require.NotContains(t, string(mounts), "/jail/")
}

// monitors returns the PIDs of the test's child processes, all of which are monitors.
func (s suite) monitors() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && harness.Status(pid, "PPid") == strconv.Itoa(os.Getpid()) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func readProc(t *testing.T, pid int, name string) string {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	require.NoError(t, err)
	return string(content)
}

// sharedMemory returns how many bytes of a checkpoint's memory file a process shares with other processes.
func sharedMemory(t *testing.T, pid int) (total int64) {
	inMemoryFile := false
	for line := range strings.Lines(readProc(t, pid, "smaps")) {
		fields := strings.Fields(line)
		if !strings.HasSuffix(fields[0], ":") {
			// This line begins the next mapping.
			inMemoryFile = strings.HasSuffix(line, "/memory\n")
			continue
		}
		if inMemoryFile && (fields[0] == "Shared_Clean:" || fields[0] == "Shared_Dirty:") {
			kilobytes, err := strconv.ParseInt(fields[1], 10, 64)
			require.NoError(t, err)
			total += kilobytes << 10
		}
	}
	return total
}

func (s suite) testMemory(t *testing.T) {
	digest := func() []byte {
		f, err := os.Open(filepath.Join(s.checkpoint, "memory"))
		require.NoError(t, err)
		defer f.Close()
		hash := sha256.New()
		_, err = io.Copy(hash, f)
		require.NoError(t, err)
		return hash.Sum(nil)
	}
	for _, name := range []string{"memory", "layer", "spool"} {
		var stat unix.Stat_t
		require.NoError(t, unix.Stat(filepath.Join(s.checkpoint, name), &stat))
		require.Less(t, stat.Blocks*512, stat.Size/2, "%s is sparse", name)
	}

	before := digest()
	first := s.Start(t, s.checkpoint)
	second := s.Start(t, s.checkpoint)
	sum := first.Sh("cksum </dev/shm/ballast")
	require.Equal(t, sum, second.Sh("cksum </dev/shm/ballast"))
	for _, pid := range s.monitors() {
		require.Greater(t, sharedMemory(t, pid), int64(60<<20))
	}

	private := func() int64 {
		memory, err := first.Memory()
		require.NoError(t, err)
		return memory.Guest
	}
	first.Sh("head -c 150M /dev/zero >/dev/shm/more")
	full := private()
	first.Sh("rm /dev/shm/*")
	require.NoError(t, harness.Await("the memory to come back", func() bool { return private() < full-100<<20 }))
	require.Equal(t, sum, second.Sh("cksum </dev/shm/ballast"))
	require.Equal(t, before, digest())
}

func (s suite) testConfinement(t *testing.T) {
	s.Start(t, s.checkpoint)
	require.Len(t, s.monitors(), 1)
	pid := s.monitors()[0]
	require.NotEqual(t, "0", harness.Status(pid, "Uid"))
	require.Equal(t, "0000000000000000", harness.Status(pid, "CapPrm"))
	for _, kind := range []string{"net", "mnt", "pid", "ipc"} {
		ours, _ := os.Readlink("/proc/self/ns/" + kind)
		theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
		require.NoError(t, err)
		require.NotEqual(t, ours, theirs)
	}

	root := fmt.Sprintf("/proc/%d/root", pid)
	require.FileExists(t, root+"/template")
	for _, name := range []string{"/etc/passwd", "/proc", s.checkpoint, harness.Cache()} {
		_, err := os.Stat(root + name)
		require.ErrorIs(t, err, os.ErrNotExist)
	}
	require.ErrorIs(t, unix.Access(root+"/template", unix.W_OK), unix.EROFS)

	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasSuffix(target, "/memory") {
			info, err := os.Lstat(link)
			require.NoError(t, err)
			require.Zero(t, info.Mode()&0o200, "the shared memory is open for writing")
		}
	}

	var interfaces []string
	for _, line := range strings.Split(strings.TrimSpace(readProc(t, pid, "net/dev")), "\n")[2:] {
		interfaces = append(interfaces, strings.Fields(line)[0])
	}
	require.Len(t, strings.Split(strings.TrimSpace(readProc(t, pid, "net/route")), "\n"), 1, "there must be no route")
	if s.driver.Monitor == microvm.QEMU {
		require.Equal(t, "2", harness.Status(pid, "Seccomp_filters"), "the driver's filter and QEMU's own")
		require.NotContains(t, interfaces, "tap0:")
	} else {
		require.Contains(t, interfaces, "tap0:")
		require.ErrorIs(t, unix.Access(root+"/memory", unix.W_OK), unix.EROFS)
	}
}

func (s suite) testCrash(t *testing.T) {
	g := s.Start(t, s.checkpoint)
	require.NoError(t, unix.Kill(s.monitors()[0], unix.SIGKILL))
	<-g.Done()
	require.ErrorContains(t, g.Checkpoint(t.Context(), t.TempDir()), "failed to checkpoint")
}

func (s suite) testFailedBoot(t *testing.T) {
	d := *s.driver
	d.Initramfs = filepath.Join(t.TempDir(), "initramfs")
	require.NoError(t, os.WriteFile(d.Initramfs, make([]byte, 4096), 0o644))
	_, err := d.Boot(t.Context(), s.Spec(t))
	require.ErrorContains(t, err, "failed to boot the guest: the monitor exited")
	require.ErrorContains(t, err, "Kernel panic")

	d = *s.driver
	d.BootTimeout = 20 * time.Millisecond
	_, err = d.Boot(t.Context(), s.Spec(t))
	require.ErrorContains(t, err, "did not come up within 20ms; the console's last lines were")
}
