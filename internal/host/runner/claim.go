package runner

import (
	"context"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// updateEnvTimeout is how long Reconfigure waits for the guest to accept new environment variables.
const updateEnvTimeout = 5 * time.Second

// Claim makes the guest one particular sandbox, by giving it that sandbox's host name, environment, volumes and
// network policy. The first caller becomes the runner's owner for good, and may repeat the call.
func (r *Runner) Claim(ctx context.Context, req *runnerpb.ClaimRequest) (*runnerpb.ClaimResponse, error) {
	if _, err := r.startedMachine(); err != nil {
		return nil, err
	}
	r.setOwnerIfUnclaimed(req.GetOwner())
	m, err := r.machineFor(req.GetOwner())
	if err != nil {
		return nil, err
	}
	if err := r.applyEgress(req.GetEgress()); err != nil {
		return nil, err
	}

	r.settingsMu.Lock()
	defer r.settingsMu.Unlock()

	settings := proto.CloneOf(m.templateSettings)
	settings.Hostname = req.GetHostname()
	settings.MaxBackground = req.GetMaxBackground()
	settings.Env = m.mergeEnv(req.GetEnv())
	settings.Mounts = r.mounts
	settings.RecordSteps = req.GetRecordSteps() && m.agent.Capability() >= guestapi.StepsCapability
	r.serveVolumesOnce.Do(func() { r.serveVolumesToGuest(m) })
	r.sentSettings = proto.CloneOf(settings)

	// These fields describe this claim only, so Reconfigure must not send them again.
	settings.Resumed = m.resumed
	if snapshot := m.restoredSnapshot.Load(); snapshot != nil {
		settings.RestoredSnapshot = *snapshot
	}
	settings.Notice = rpc.Sanitize(req.GetNotice())
	if _, err := m.agent.Agent.Configure(ctx, settings); err != nil {
		return nil, err
	}
	return &runnerpb.ClaimResponse{Wall: string(r.config.Backend), RecordsSteps: settings.GetRecordSteps()}, nil
}

func (r *Runner) setOwnerIfUnclaimed(owner *runnerpb.Owner) {
	r.ownerMu.Lock()
	defer r.ownerMu.Unlock()
	if r.owner == nil {
		r.owner = owner
	}
}

// Reconfigure replaces the sandbox's network configuration and environment. It changes the gateway first, so that a
// guest cannot keep a rule or a secret by failing to answer.
func (r *Runner) Reconfigure(ctx context.Context, req *runnerpb.ReconfigureRequest) (*emptypb.Empty, error) {
	m, err := r.machineFor(req.GetOwner())
	if err != nil {
		return nil, err
	}
	if err := r.applyEgress(req.GetEgress()); err != nil {
		return nil, err
	}
	r.updateEnv(ctx, m, m.mergeEnv(req.GetEnv()))
	return &emptypb.Empty{}, nil
}

// updateEnv sends the guest its environment if that has changed. A failure is harmless, because the variables hold
// only placeholders, and the next call tries again.
func (r *Runner) updateEnv(ctx context.Context, m *machine, env map[string]string) {
	r.settingsMu.Lock()
	defer r.settingsMu.Unlock()
	if r.sentSettings == nil || maps.Equal(env, r.sentSettings.GetEnv()) {
		return
	}

	settings := proto.CloneOf(r.sentSettings)
	settings.Env = env
	ctx, cancel := context.WithTimeout(ctx, updateEnvTimeout)
	defer cancel()
	if _, err := m.agent.Agent.Configure(ctx, settings); err == nil {
		r.sentSettings = settings
	}
}

// mergeEnv returns the template's environment, overridden by the sandbox's own variables.
func (m *machine) mergeEnv(sandboxEnv map[string]string) map[string]string {
	env := map[string]string{}
	maps.Copy(env, m.templateSettings.GetEnv())
	maps.Copy(env, sandboxEnv)
	return env
}
