package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// monitor hides the differences between the two virtual machine monitors, Firecracker and QEMU. Each gives the guest
// the disks of diskOrder, a network card, a serial port and a memory balloon.
type monitor interface {
	// String returns the monitor's name for error messages.
	fmt.Stringer

	// boot and restore start the monitor's process, set the guest's link, and return when the guest's CPUs run.
	boot(ctx context.Context) error
	restore(ctx context.Context) error

	// A checkpoint calls these three methods in order, and pauses the guest only for the second. Together they write
	// the state of the devices into stateFile and all of the guest's RAM into memory, which starts out empty.
	prepareSave(memory *os.File) error
	saveWhilePaused(ctx context.Context, memory *os.File) error
	finishSave(memory *os.File) error

	pause(ctx context.Context) error
	resume(ctx context.Context) error
	// stoppedForSpace reports whether, since the last call, the monitor has paused the guest because the host's disk
	// was full.
	stoppedForSpace() bool
}

// diskOrder is the order in which the guest agent expects to find its disks.
var diskOrder = []string{templateFile, layerFile, outputLogFile}

// callTimeout ends a call to a monitor that has hung. It is long because saving a large guest to a slow disk takes
// minutes.
const callTimeout = 30 * time.Minute

// object is a JSON object in a request to a monitor.
type object map[string]any

var errMonitorExited = errors.New("the monitor exited")
