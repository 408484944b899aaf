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
	// checkpoint is of a guest with 64 MiB of one byte in a file of its memory.
	checkpoint string
}

func runSuite(t *testing.T, settings microvm.Settings) {
	require.Zero(t, os.Geteuid(), "these tests need root; the end-to-end ones try an ordinary user")
	base, err := harness.Base()
	require.NoError(t, err)
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	settings.BootTimeout = 5 * time.Minute // which allows for KVM in an emulated host
	d, err := microvm.Find(t.Context(), settings, false)
	require.NoError(t, err)
	d.Kernel, d.Initramfs, err = kernel.Source{Cache: harness.Cache(), BootImage: runtime.BootImage}.Provide(t.Context())
	require.NoError(t, err)
	t.Log(d.Program, d.Version, d.Wall())
	s := suite{drivertest.Suite{Driver: d, Image: image.Cache{Dir: harness.Cache()}.ImagePath(base.Image)}, d, t.TempDir()}
	s.Run(t)

	parent := s.Start(t, "")
	parent.Sh("head -c 64M /dev/zero | tr '\\0' x >/dev/shm/ballast")
	require.NoError(t, parent.Checkpoint(t.Context(), s.checkpoint))
	parent.Stop()
	t.Run("children share clean pages, give back free ones, and change none", s.memory)
	t.Run("the monitor is confined", s.confinement)
	t.Run("a monitor that is killed is seen to end", s.crash)
	t.Run("a guest that panics or never comes up says so", s.hang)
	require.Empty(t, s.monitors())
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	require.NoError(t, err)
	require.NotContains(t, string(mounts), "/jail/")
}

// monitors lists the processes of this test's.
func (s suite) monitors() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && harness.Status(pid, "PPid") == strconv.Itoa(os.Getpid()) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func read(t *testing.T, pid int, name string) string {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	require.NoError(t, err)
	return string(content)
}

// sharedMemory is how much of a checkpoint's memory a process has in common with another.
func sharedMemory(t *testing.T, pid int) (total int64) {
	ours := false
	for line := range strings.Lines(read(t, pid, "smaps")) {
		var kilobytes int64
		if fields := strings.Fields(line); !strings.HasSuffix(fields[0], ":") {
			ours = strings.HasSuffix(line, "/memory\n")
		} else if _, err := fmt.Sscan(fields[1], &kilobytes); err == nil && ours && (fields[0] == "Shared_Clean:" || fields[0] == "Shared_Dirty:") {
			total += kilobytes << 10
		}
	}
	return total
}

func (s suite) memory(t *testing.T) {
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

func (s suite) confinement(t *testing.T) {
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
	for _, line := range strings.Split(strings.TrimSpace(read(t, pid, "net/dev")), "\n")[2:] {
		interfaces = append(interfaces, strings.Fields(line)[0])
	}
	require.Len(t, strings.Split(strings.TrimSpace(read(t, pid, "net/route")), "\n"), 1, "it has no route")
	if s.driver.Monitor == microvm.QEMU {
		require.Equal(t, "2", harness.Status(pid, "Seccomp_filters"), "ours and its own")
		require.NotContains(t, interfaces, "tap0:")
	} else {
		require.Contains(t, interfaces, "tap0:")
		require.ErrorIs(t, unix.Access(root+"/memory", unix.W_OK), unix.EROFS)
	}
}

func (s suite) crash(t *testing.T) {
	g := s.Start(t, s.checkpoint)
	require.NoError(t, unix.Kill(s.monitors()[0], unix.SIGKILL))
	<-g.Done()
	require.ErrorContains(t, g.Checkpoint(t.Context(), t.TempDir()), "failed to checkpoint")
}

func (s suite) hang(t *testing.T) {
	d := *s.driver
	d.Initramfs = filepath.Join(t.TempDir(), "initramfs")
	require.NoError(t, os.WriteFile(d.Initramfs, make([]byte, 4096), 0o644))
	_, err := d.Boot(t.Context(), s.Spec(t))
	require.ErrorContains(t, err, "failed to boot the guest: it ended")
	require.ErrorContains(t, err, "Kernel panic")

	d = *s.driver
	d.BootTimeout = 20 * time.Millisecond
	_, err = d.Boot(t.Context(), s.Spec(t))
	require.ErrorContains(t, err, "did not come up within 20ms; the console's last lines were")
}
