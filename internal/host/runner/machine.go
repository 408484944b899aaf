package runner

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const (
	// maxAgentReply limits the guest agent's replies to the runner, which asks only for small things.
	maxAgentReply = 1 << 20

	agentPollInterval = 2 * time.Millisecond
	clockSyncInterval = time.Minute
)

// machine is a running guest together with its network, its agent and its watchdog.
type machine struct {
	guest     driver.Guest
	network   guestNetwork
	agent     *guestapi.Client
	resources sandbox.Resources
	// templateSettings are the guest's settings before a sandbox claims it.
	templateSettings *guestpb.Settings

	// resumed is set if the guest was restored from a sandbox's checkpoint, as opposed to a template's.
	resumed bool
	// restoredSnapshot is the snapshot that the guest was restored from. It is nil once the guest has been captured again.
	restoredSnapshot atomic.Pointer[string]
	// hasOwnKernel is set if the guest reports that it has a clock of its own, which the runner must set.
	hasOwnKernel bool

	// killReason is set if the runner itself has stopped the guest.
	killReason atomic.Pointer[sandbox.Failure]
	// stopped is closed once the guest has exited and its network is closed.
	stopped chan struct{}

	cpuMeter cpuMeter
	history  usageHistory
}

// newMachine connects a guest to the gateway and starts its watchdog. If that fails, it stops the guest.
func (r *Runner) newMachine(guest driver.Guest, req *runnerpb.StartRequest) (*machine, error) {
	network, err := r.newNetwork(guest.Link(), r.egress)
	if err != nil {
		guest.Stop()
		return nil, err
	}
	dialAgent := func(ctx context.Context) (net.Conn, error) { return network.Dial(ctx, guestnet.AgentPort) }

	m := &machine{
		guest:            guest,
		network:          network,
		agent:            guestapi.NewWithLimit(maxAgentReply, dialAgent),
		resources:        resourcesFromProto(req.GetShape()),
		templateSettings: newTemplateSettings(req),
		stopped:          make(chan struct{}),
	}
	go runWatchdog(m, r.config)
	go m.cleanUpAfterExit()
	return m, nil
}

func newTemplateSettings(req *runnerpb.StartRequest) *guestpb.Settings {
	template := req.GetTemplate()
	return &guestpb.Settings{
		Hostname:      "sandbox",
		User:          template.GetUser(),
		Cwd:           template.GetCwd(),
		Env:           template.GetEnv(),
		Trust:         req.GetTrust(),
		Memory:        req.GetShape().GetMemory(),
		MaxProcesses:  req.GetShape().GetProcesses(),
		MaxBackground: sandbox.DefaultBackground,
	}
}

func (m *machine) cleanUpAfterExit() {
	<-m.guest.Done()
	m.guest.Stop() // This releases what the driver holds for a guest that has exited by itself.
	m.network.Close()
	close(m.stopped)
}

// stop stops the guest, and waits until it has been cleaned up.
func (m *machine) stop() {
	m.guest.Stop()
	<-m.stopped
}

// kill stops the guest, and records the reason for Wait to report.
func (m *machine) kill(reason *sandbox.Failure) {
	m.killReason.Store(reason)
	m.guest.Stop()
}

// failure says why a stopped guest has stopped.
func (m *machine) failure() *sandbox.Failure {
	if reason := m.killReason.Load(); reason != nil {
		return reason
	}
	failure := &sandbox.Failure{Reason: sandbox.Crashed, Message: "the guest stopped"}
	if console := m.guest.Console(); console != "" {
		failure.Message += "; its last lines were:\n" + console
	}
	return failure
}

// sleep waits for a duration and returns true, or returns false as soon as the guest has stopped.
func (m *machine) sleep(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-m.stopped:
		return false
	}
}

// poll calls check until that returns true or an error. It also fails if the guest stops or ctx is canceled.
func (m *machine) poll(ctx context.Context, interval time.Duration, check func() (done bool, err error)) error {
	for {
		done, err := check()
		if done || err != nil {
			return err
		}

		select {
		case <-time.After(interval):
		case <-m.stopped:
			return m.failure()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitAgent waits until the guest agent completes a handshake.
func (m *machine) awaitAgent(ctx context.Context) error {
	return m.poll(ctx, agentPollInterval, func() (bool, error) {
		hasOwnKernel, err := m.agent.Handshake(ctx)
		m.hasOwnKernel = hasOwnKernel
		return err == nil, nil
	})
}

// syncClock corrects the clock of a guest with its own kernel until the guest stops. Such a clock drifts, and stands
// still while the host is suspended.
func (m *machine) syncClock(ctx context.Context) {
	if !m.hasOwnKernel {
		return
	}
	for m.sleep(clockSyncInterval) {
		callCtx, cancel := context.WithTimeout(ctx, clockSyncInterval)
		_, _ = m.agent.Handshake(callCtx) // After a failure, the next round tries again.
		cancel()
	}
}
