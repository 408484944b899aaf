package cells

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// The names of the cell errors that come from the guest agent and not from the cell's code. They are part of the API.
const (
	errNameInterrupted       = "Interrupted"
	errNameTimeout           = "Timeout"
	errNameExitStatus        = "ExitStatus"
	errNameKernelDied        = "KernelDied"
	errNameKernelUnavailable = "KernelUnavailable"
)

const interruptedMessage = "the cell was interrupted"

func interruptedError() *guestpb.CellError {
	return &guestpb.CellError{Name: errNameInterrupted, Message: interruptedMessage}
}

// runCell runs a cell in the context's kernel, and returns the cell's error, or nil if it succeeded.
func (cc *codeContext) runCell(c *cell) *guestpb.CellError {
	cc.kernelMu.Lock()
	defer cc.kernelMu.Unlock()
	c.addNotice(cc.service.spawner.TakePendingNotice())

	k, env, err := cc.prepareKernel(c)
	if isClosed(c.interrupted) {
		return interruptedError()
	}
	if err != nil {
		return &guestpb.CellError{Name: errNameKernelUnavailable, Message: rpc.Sanitize(err.Error())}
	}

	if !c.req.GetWarm() {
		k.cellCount.Add(1)
		label := &guestpb.Step{Id: c.req.GetId(), Kind: string(sandbox.CellStep), Text: c.req.GetCode()}
		step := cc.service.steps.Begin(label)
		defer step.End()
	}
	c.update(func(info *guestpb.Cell) {
		info.Count = k.cellCount.Load()
		info.StartedAt = timestamppb.Now()
	})
	if timeout := c.req.GetTimeout().AsDuration(); timeout > 0 {
		timer := time.AfterFunc(timeout, c.interruptForTimeout)
		defer timer.Stop()
	}

	end := k.execute(c, env, cc.service.settings().GetHostname())
	return cc.recordOutcome(c, k, end)
}

// prepareKernel returns a live kernel for a cell, and the context's current environment variables. If the previous
// kernel has died, it tells the cell that the earlier state is lost.
func (cc *codeContext) prepareKernel(c *cell) (*kernel, map[string]string, error) {
	// Only the variables are needed. A running kernel manages its own working directory, and the original may be gone.
	req := cc.startRequest()
	req.Cwd = "/"
	environment, err := cc.service.spawner.Resolve(req)
	if err != nil {
		return nil, nil, err
	}
	env := environment.Env

	k := cc.kernel.Load()
	switch {
	case k == nil:
	case isClosed(k.dead):
		c.update(func(info *guestpb.Cell) { info.Restarted = true })
		c.addNotice("since the last cell " + k.describeExit() + "; this cell ran in a new kernel, with no earlier state")
	case k.cellCount.Load() == 0 && k.needsRestartFor(env):
		// The kernel was started in advance for the template, and has none of the user's state to lose.
	default:
		return k, env, nil
	}

	k.kill()
	k, err = cc.startKernel(env, c.interrupted)
	return k, env, err
}

// recordOutcome records how a cell ended, and returns its error or nil. end is the kernel's last message about the
// cell, or nil if the kernel has died.
func (cc *codeContext) recordOutcome(c *cell, k *kernel, end *message) *guestpb.CellError {
	var cellErr *guestpb.CellError
	var exitCode *int32
	if end == nil {
		cc.kernel.Store(nil)
		c.addNotice(k.describeExit() + "; the next cell will run in a new kernel, with no earlier state")
		cellErr, exitCode = outcomeOfDeath(k)
	} else {
		cellErr, exitCode = end.Error.toProto(), end.Status
		c.addNotice(end.Notice)
	}
	if exitCode != nil && *exitCode != 0 {
		message := fmt.Sprint("the last command ended with status ", *exitCode)
		cellErr = &guestpb.CellError{Name: errNameExitStatus, Message: message}
	}
	if notice := k.oomNotice.Swap(nil); notice != nil {
		c.addNotice(*notice)
	}

	timedOut := false
	c.update(func(info *guestpb.Cell) {
		info.ExitCode = exitCode
		info.Truncated = info.GetTruncated() || end != nil && end.Truncated
		info.Restarted = info.GetRestarted() || end == nil
		// A cell that succeeded just as its time ran out has not timed out.
		timedOut = info.GetTimedOut() && cellErr != nil
		info.TimedOut = timedOut
	})

	// Each language has its own error for an interrupt. Its traceback is kept, but the name is made uniform.
	switch {
	case timedOut:
		cellErr.Name = errNameTimeout
		cellErr.Message = "the cell was interrupted at its timeout of " + c.req.GetTimeout().AsDuration().String()
	case cellErr != nil && isClosed(c.interrupted):
		cellErr.Name = errNameInterrupted
		cellErr.Message = interruptedMessage
	}
	return cellErr
}

// outcomeOfDeath returns the outcome of a cell whose kernel has died. For a shell, `exit` is a normal way to end a
// cell.
func outcomeOfDeath(k *kernel) (cellErr *guestpb.CellError, exitCode *int32) {
	if k.language.isShell && k.status.Exited() {
		return nil, new(int32(k.status.ExitStatus()))
	}
	return &guestpb.CellError{Name: errNameKernelDied, Message: k.describeExit()}, nil
}
