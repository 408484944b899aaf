package microvm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

// The descriptors that QEMU inherits after its three standard streams.
const (
	controlFD = 3
	linkFD    = 4
	stateFD   = 5
	consoleFD = 6
)

const (
	// emulatedCPU has the features of x86-64-v3, which DuckDB's builds need. QEMU emulates them from version 7.2.
	emulatedCPU = "Westmere-v1,level=13,+rdrand,+xsave,+xsaveopt,+avx,+avx2,+bmi1,+bmi2,+fma,+f16c,+abm,+movbe"
	// maxCPUsOfDefaultFirmware is how many CPUs the default firmware's ACPI tables can describe in one page.
	maxCPUsOfDefaultFirmware = 40
)

// qemu implements monitor.
type qemu struct {
	*guest

	qmp *qmpClient
	// ramAddress is where QEMU's process has mapped the guest's RAM.
	ramAddress int64
}

func (*qemu) String() string { return "QEMU" }

// machineArgs returns the arguments that a boot and a restore have in common.
func (q *qemu) machineArgs() []string {
	return slices.Concat(q.cpuArgs(), []string{
		"-machine", "microvm,memory-backend=ram,suppress-vmdesc=on",
		"-smp", strconv.Itoa(q.spec.Resources.Cores()),
		"-m", fmt.Sprintf("%dM", q.ramSize()>>20),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,size=%d,share=off,mem-path=/%s", q.ramSize(), memoryFile),
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-S",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-global", "virtio-mmio.force-legacy=false",
		// The saved state of the devices has neither a configuration section nor a description of the machine, so a
		// restore must not expect them.
		"-global", "migration.send-configuration=off",
		"-chardev", fmt.Sprint("socket,id=control,fd=", controlFD),
		"-mon", "chardev=control,mode=control",
		"-add-fd", fmt.Sprint("set=1,fd=", consoleFD),
		"-chardev", "file,id=console,path=/dev/fdset/1,append=on",
		"-serial", "chardev:console",
	}, q.firmwareArgs(), deviceArgs())
}

func (q *qemu) cpuArgs() []string {
	if !q.driver.Emulated {
		return []string{"-accel", "kvm", "-cpu", "host"}
	}
	// With a thread for each CPU, one CPU can run code that the kernel is patching on another, and the guest panics.
	return []string{"-accel", "tcg,thread=single,tb-size=128", "-cpu", emulatedCPU}
}

// firmwareArgs selects qboot for a guest with many CPUs. The default firmware keeps its ACPI tables at the top of RAM,
// and the guest hangs if they outgrow the one page that the initramfs leaves free there. qboot keeps the tables in low
// memory.
func (q *qemu) firmwareArgs() []string {
	if q.spec.Resources.Cores() > maxCPUsOfDefaultFirmware {
		return []string{"-bios", "qboot.rom"}
	}
	return nil
}

func deviceArgs() []string {
	// Only a snapshot outlives the host, so the disks are never synced. When the host's disk is full, werror=enospc
	// makes QEMU pause the guest and keep the write. The guest's kernel has already acknowledged that write, and would
	// drop it after an error. GuardDisks resumes the guest.
	const driveOptions = "format=raw,if=none,cache=unsafe,file.locking=off,werror=enospc"

	var args []string
	for _, disk := range diskOrder {
		access := "discard=unmap"
		if disk == templateFile {
			access = "readonly=on"
		}
		args = append(args,
			"-drive", fmt.Sprintf("id=%s,file=/%s,%s,%s", disk, disk, driveOptions, access),
			"-device", "virtio-blk-device,drive="+disk,
		)
	}

	mac := net.HardwareAddr(guestnet.GuestMAC[:])
	return append(args,
		"-netdev", fmt.Sprint("socket,id=link,fd=", linkFD),
		"-device", fmt.Sprintf("virtio-net-device,netdev=link,mac=%s,host_mtu=%d", mac, guestnet.MTU),
		"-device", "virtio-balloon-device,free-page-reporting=on",
	)
}

// start starts QEMU with the guest's CPUs stopped. QEMU loads the devices' state from state, or boots the kernel if
// state is nil.
func (q *qemu) start(ctx context.Context, state *os.File) error {
	control, qemuControl, err := driver.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer qemuControl.Close()
	q.closeOnStop(control)
	q.qmp = newQMPClient(control)

	link, qemuLink, err := driver.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer qemuLink.Close()
	q.closeOnStop(link)
	q.link = newStreamLink(link)

	err = q.launch(func(j *jail) (*exec.Cmd, error) { return q.command(j, qemuControl, qemuLink, state) })
	// QEMU's ends are closed before the first call, so that the call fails if QEMU exits.
	if err := errors.Join(err, qemuControl.Close(), qemuLink.Close()); err != nil {
		return err
	}

	if err := q.qmp.call(ctx, "qmp_capabilities", nil, nil); err != nil {
		return err
	}
	q.ramAddress, err = findMapping(q.procPath("maps"), q.baseMemory)
	return err
}

// command completes and enters the jail, and returns the command that starts QEMU.
func (q *qemu) command(j *jail, control, link, state *os.File) (*exec.Cmd, error) {
	args := q.machineArgs()
	if state != nil {
		args = append(args, "-incoming", fmt.Sprint("fd:", stateFD))
	} else {
		if err := j.bindKernel(); err != nil {
			return nil, err
		}
		args = append(args, "-kernel", "/"+kernelFile, "-initrd", "/"+initramfsFile, "-append", q.driver.kernelCommandLine())
	}

	var devices []string
	if !q.driver.Emulated {
		devices = append(devices, "/dev/kvm")
	}
	if err := j.enter(readOnlyRoot, devices...); err != nil {
		return nil, err
	}
	if err := useStdinAsMemoryFile(); err != nil {
		return nil, err
	}

	cmd := exec.Command(q.driver.Program, args...) //nolint:noctx // the process outlives the call
	cmd.Stdin = q.baseMemory
	cmd.ExtraFiles = []*os.File{control, link, state}
	return cmd, nil
}

func (q *qemu) boot(ctx context.Context) error {
	if err := q.start(ctx, nil); err != nil {
		return err
	}
	return q.resume(ctx)
}

func (q *qemu) restore(ctx context.Context) error {
	state, err := os.Open(q.path(stateFile))
	if err != nil {
		return err
	}
	defer state.Close()

	// The state goes through a pipe, because recent releases of QEMU refuse a regular file here.
	pipeReader, pipeWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer pipeReader.Close()
	go func() {
		defer pipeWriter.Close()
		// If the copy fails, QEMU reads a truncated state and exits.
		_, _ = io.Copy(pipeWriter, state)
	}()

	if err := q.start(ctx, pipeReader); err != nil {
		return err
	}
	if err := q.waitUntilLoaded(ctx); err != nil {
		return err
	}
	return q.resume(ctx)
}

// waitUntilLoaded polls until QEMU has loaded the devices' state.
func (q *qemu) waitUntilLoaded(ctx context.Context) error {
	const loading = "inmigrate"
	reply := struct{ Status string }{Status: loading}
	for reply.Status == loading {
		time.Sleep(time.Millisecond)
		if err := q.qmp.call(ctx, "query-status", nil, &reply); err != nil {
			return err
		}
	}
	return nil
}

// prepareSave starts from the base memory, so that only the written pages must be copied during the pause.
func (q *qemu) prepareSave(memory *os.File) error { return sparse.Clone(memory, q.baseMemory) }

func (q *qemu) saveWhilePaused(ctx context.Context, memory *os.File) error {
	// A migration would put the RAM into its stream, from which no restored guest could map it. This command saves
	// only the devices and, despite its name, does not need Xen.
	arguments := object{"filename": "/" + stateFile, "live": false}
	if err := q.qmp.call(ctx, "xen-save-devices-state", arguments, nil); err != nil {
		return err
	}
	return copyWrittenPages(memory, q.procPath(""), q.ramAddress, q.ramSize())
}

func (*qemu) finishSave(*os.File) error { return nil }

func (q *qemu) pause(ctx context.Context) error { return q.qmp.call(ctx, "stop", nil, nil) }

func (q *qemu) resume(ctx context.Context) error { return q.qmp.call(ctx, "cont", nil, nil) }

func (q *qemu) stoppedForSpace() bool { return q.qmp.stoppedByError.Swap(false) }
