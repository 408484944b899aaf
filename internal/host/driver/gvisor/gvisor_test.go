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

// rootlessEnv is set when TestMain has restarted the tests in a user namespace.
const rootlessEnv = "PADDOCK_TEST_ROOTLESS"

// TestMain makes an ordinary user root in a user namespace, as the launcher does for a runner.
func TestMain(m *testing.M) {
	if os.Geteuid() == 0 {
		os.Exit(m.Run())
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), rootlessEnv+"=1")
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

	d := &gvisor.Driver{
		Runsc:     runtime.Runsc,
		BootImage: runtime.BootImage,
		Version:   runtime.Version,
		Rootless:  os.Getenv(rootlessEnv) != "",
	}
	spec := driver.Spec{
		Dir:       t.TempDir(),
		Image:     image.Cache{Dir: harness.Cache()}.ImagePath(base.Image),
		Resources: sandbox.Resources{CPUs: 1, Memory: 128 << 20, Disk: sandbox.MinDisk},
	}
	return d, spec
}

// sentries returns the PIDs of the sentries that run from a guest's directory.
func sentries(spec driver.Spec) []int { return harness.Processes("boot\x00--bundle=" + spec.Dir) }

func TestDriver(t *testing.T) {
	d, spec := setUp(t)
	drivertest.Suite{Driver: d, Image: spec.Image}.Run(t)
}

func TestStoppingAPreparedGuestLeavesNoProcess(t *testing.T) {
	d, spec := setUp(t)
	prepared, err := d.Prepare(spec)
	require.NoError(t, err)
	require.NoError(t, harness.Await("the sentry", func() bool { return len(sentries(spec)) > 0 }))
	prepared.Stop()
	require.Empty(t, harness.Processes(spec.Dir))
}

func TestTheKernelIsConfined(t *testing.T) {
	d, spec := setUp(t)
	guest, err := d.Boot(t.Context(), spec)
	require.NoError(t, err)
	defer guest.Stop()
	require.Empty(t, harness.Processes("gofer\x00--bundle\x00"+spec.Dir), "no gofer may serve host files")

	sentry := sentries(spec)[0]
	for _, kind := range []string{"net", "mnt", "pid", "user", "ipc"} {
		ours, _ := os.Readlink("/proc/self/ns/" + kind)
		theirs, err := os.Readlink(fmt.Sprint("/proc/", sentry, "/ns/", kind))
		require.NoError(t, err)
		require.NotEqual(t, ours, theirs)
	}
	require.NoFileExists(t, fmt.Sprint("/proc/", sentry, "/root/etc/passwd"))

	threads, err := os.ReadDir(fmt.Sprint("/proc/", sentry, "/task"))
	require.NoError(t, err)
	const noCapabilities = "0000000000000000"
	want := map[string]string{"Seccomp": "2", "NoNewPrivs": "1", "CapAmb": noCapabilities}
	if !d.Rootless {
		maps.Copy(want, map[string]string{
			"Uid":    "65534",
			"Gid":    "65534",
			"CapEff": noCapabilities,
			"CapPrm": noCapabilities,
			"CapInh": noCapabilities,
			"CapBnd": noCapabilities,
		})
	}
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		for field, value := range want {
			require.Equal(t, value, harness.Status(id, field), field)
		}
	}
}
