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

type qemu struct {
	*guest

	qmp *qmp
	// address is where the process has the guest's RAM.
	address int64
}

func (*qemu) String() string { return "QEMU" }

// The descriptors that follow the three standard streams.
const controlFD, linkFD, stateFD, consoleFD = 3, 4, 5, 6

// emulatedCPU is x86-64-v3, which DuckDB's builds need. QEMU emulates that from 7.2 on.
const emulatedCPU = "Westmere-v1,level=13,+rdrand,+xsave,+xsaveopt,+avx,+avx2,+bmi1,+bmi2,+fma,+f16c,+abm,+movbe"

func (q *qemu) arguments() []string {
	args := []string{"-accel", "kvm", "-cpu", "host"}
	if q.driver.Emulated {
		// With a thread for each CPU, one can run code that the kernel is patching on the other, and panic.
		args = []string{"-accel", "tcg,thread=single,tb-size=128", "-cpu", emulatedCPU}
	}
	args = append(args,
		"-machine", "microvm,memory-backend=ram,suppress-vmdesc=on", "-smp", strconv.Itoa(q.spec.Shape.Cores()), "-m", fmt.Sprint(q.ram()>>20, "M"),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,size=%d,share=off,mem-path=/%s", q.ram(), memoryFile),
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-S",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-global", "virtio-mmio.force-legacy=false",
		// The devices' state is saved with neither this section nor a description.
		"-global", "migration.send-configuration=off",
		"-chardev", fmt.Sprint("socket,id=control,fd=", controlFD), "-mon", "chardev=control,mode=control",
		"-add-fd", fmt.Sprint("set=1,fd=", consoleFD), "-chardev", "file,id=console,path=/dev/fdset/1,append=on", "-serial", "chardev:console",
	)
	// The default firmware keeps its tables at the top of RAM. With many CPUs they outgrow the one page that the
	// initramfs leaves free there, and the guest hangs. qboot keeps them in low memory.
	if q.spec.Shape.Cores() > 40 {
		args = append(args, "-bios", "qboot.rom")
	}
	for _, disk := range []string{templateFile, layerFile, spoolFile} {
		access := "discard=unmap"
		if disk == templateFile {
			access = "readonly=on"
		}
		// Only a snapshot outlasts the host, so nothing is synced. On a full host QEMU pauses the guest and keeps
		// the write, which the guest's kernel has acknowledged and would drop after an error. GuardDisks resumes it.
		args = append(args, "-drive", fmt.Sprintf("id=%s,file=/%[1]s,format=raw,if=none,cache=unsafe,file.locking=off,werror=enospc,%s", disk, access),
			"-device", "virtio-blk-device,drive="+disk)
	}
	return append(args,
		"-netdev", fmt.Sprint("socket,id=link,fd=", linkFD),
		"-device", fmt.Sprintf("virtio-net-device,netdev=link,mac=%s,host_mtu=%d", net.HardwareAddr(guestnet.GuestMAC[:]), guestnet.MTU),
		"-device", "virtio-balloon-device,free-page-reporting=on",
	)
}

// start leaves the guest stopped. It boots unless there is a state to load.
func (q *qemu) start(ctx context.Context, state *os.File) error {
	control, theirControl, err := driver.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer theirControl.Close()
	q.qmp = newQMP(hold(q.guest, control))
	frames, theirFrames, err := driver.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer theirFrames.Close()
	q.link = newStreamLink(hold(q.guest, frames))
	err = q.launch(func(j *jail) (*exec.Cmd, error) {
		args := q.arguments()
		devices := []string{"/dev/kvm"}
		if q.driver.Emulated {
			devices = nil
		}
		if state != nil {
			args = append(args, "-incoming", fmt.Sprint("fd:", stateFD))
		} else {
			if err := j.showKernel(); err != nil {
				return nil, err
			}
			args = slices.Concat(args, []string{"-kernel", "/" + kernelFile, "-initrd", "/" + initramfsFile, "-append", q.driver.commandLine()})
		}
		if err := j.enter(false, devices...); err != nil {
			return nil, err
		}
		cmd := exec.Command(q.driver.Program, args...) //nolint:noctx // it outlives the call
		cmd.Stdin = q.base
		cmd.ExtraFiles = []*os.File{theirControl, theirFrames, state}
		return cmd, lendStdinAsMemory()
	})
	if err := errors.Join(err, theirControl.Close(), theirFrames.Close()); err != nil {
		return err
	}
	if err := q.qmp.call(ctx, "qmp_capabilities", nil, nil); err != nil {
		return err
	}
	q.address, err = findMapping(q.proc("maps"), q.base)
	return err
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
	// A pipe, since later releases refuse a file here.
	stream, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stream.Close()
	go func() {
		defer w.Close()
		_, _ = io.Copy(w, state) // QEMU ends if it gets less
	}()
	err = q.start(ctx, stream)
	for status := (struct{ Status string }{"inmigrate"}); err == nil && status.Status == "inmigrate"; {
		time.Sleep(time.Millisecond)
		err = q.qmp.call(ctx, "query-status", nil, &status)
	}
	if err != nil {
		return err
	}
	return q.resume(ctx)
}

func (q *qemu) save(ctx context.Context, memory *os.File, still func(func() error) error) error {
	if err := sparse.Clone(memory, q.base); err != nil {
		return err
	}
	return still(func() error {
		// A migration would put RAM in its stream, which no child could map. This leaves RAM out, and has nothing to do with Xen.
		if err := q.qmp.call(ctx, "xen-save-devices-state", object{"filename": "/" + stateFile, "live": false}, nil); err != nil {
			return err
		}
		return copyWritten(memory, q.proc(""), q.address, q.ram())
	})
}

func (q *qemu) stoppedForSpace() bool { return q.qmp.stoppedByError.Swap(false) }

func (q *qemu) pause(ctx context.Context) error  { return q.qmp.call(ctx, "stop", nil, nil) }
func (q *qemu) resume(ctx context.Context) error { return q.qmp.call(ctx, "cont", nil, nil) }
