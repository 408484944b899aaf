package gvisor_test

import (
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/bundle"
	"github.com/paddock-run/paddock/internal/driver/drivertest"
	"github.com/paddock-run/paddock/internal/driver/gvisor"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/test/harness"
)

const rootless = "PADDOCK_TEST_ROOTLESS"

// TestMain makes an ordinary user root in a user namespace, as the launcher does for a runner.
func TestMain(m *testing.M) {
	if os.Geteuid() == 0 {
		os.Exit(m.Run())
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), rootless+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
}

func TestDriver(t *testing.T) {
	base, err := harness.Base()
	require.NoError(t, err)
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	drivertest.Suite{
		Driver: &gvisor.Driver{Runsc: runtime.Runsc, BootImage: runtime.BootImage, Version: runtime.Version, Rootless: os.Getenv(rootless) != ""},
		Image:  template.Cache{Dir: harness.Cache()}.ImagePath(base.Image),
	}.Run(t)
}
