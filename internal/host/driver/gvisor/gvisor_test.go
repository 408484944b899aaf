//go:build !unit

package gvisor_test

import (
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/host/driver/drivertest"
	"github.com/paddock-run/paddock/internal/host/driver/gvisor"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/test/harness"
)

const rootless = "PADDOCK_TEST_ROOTLESS"

// TestMain makes an ordinary user root in a user namespace, as the launcher does for a runner.
func TestMain(m *testing.M) {
	if os.Geteuid() == 0 {
		os.Exit(m.Run())
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), rootless+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
}

func setUp(t *testing.T) (*gvisor.Driver, driver.Spec) {
	t.Helper()
	base, err := harness.Base()
	require.NoError(t, err)
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	return &gvisor.Driver{Runsc: runtime.Runsc, BootImage: runtime.BootImage, Version: runtime.Version, Rootless: os.Getenv(rootless) != ""},
		driver.Spec{Dir: t.TempDir(), Image: image.Cache{Dir: harness.Cache()}.ImagePath(base.Image), Shape: sandbox.Resources{CPUs: 1, Memory: 128 << 20, Disk: sandbox.MinDisk}}
}

func TestDriver(t *testing.T) {
	d, spec := setUp(t)
	drivertest.Suite{Driver: d, Image: spec.Image}.Run(t)
}

func TestAPreparedWallThatIsStoppedLeavesNothing(t *testing.T) {
	d, spec := setUp(t)
	wall, err := d.Prepare(spec)
	require.NoError(t, err)
	require.NoError(t, harness.Await("the kernel", func() bool { return len(harness.Processes("boot\x00--bundle="+spec.Dir)) > 0 }))
	wall.Stop()
	require.Empty(t, harness.Processes(spec.Dir))
}

func TestTheKernelIsConfined(t *testing.T) {
	d, spec := setUp(t)
	guest, err := d.Boot(t.Context(), spec)
	require.NoError(t, err)
	defer guest.Stop()
	require.Empty(t, harness.Processes("gofer\x00--bundle\x00"+spec.Dir), "nothing of the host's files is served")
	kernel := harness.Processes("boot\x00--bundle=" + spec.Dir)[0]
	for _, kind := range []string{"net", "mnt", "pid", "user", "ipc"} {
		ours, _ := os.Readlink("/proc/self/ns/" + kind)
		theirs, err := os.Readlink(fmt.Sprint("/proc/", kernel, "/ns/", kind))
		require.NoError(t, err)
		require.NotEqual(t, ours, theirs)
	}
	require.NoFileExists(t, fmt.Sprint("/proc/", kernel, "/root/etc/passwd"))
	threads, err := os.ReadDir(fmt.Sprint("/proc/", kernel, "/task"))
	require.NoError(t, err)
	want := map[string]string{"Seccomp": "2", "NoNewPrivs": "1", "CapAmb": "0000000000000000"}
	if !d.Rootless {
		maps.Copy(want, map[string]string{"Uid": "65534", "Gid": "65534", "CapEff": want["CapAmb"], "CapPrm": want["CapAmb"], "CapInh": want["CapAmb"], "CapBnd": want["CapAmb"]})
	}
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		for field, value := range want {
			require.Equal(t, value, harness.Status(id, field), field)
		}
	}
}
