package controltest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Runner is a fake runner. It has no gateway: a test reads the gateway's configuration with Egress, and plays the
// gateway's events with Emit.
type Runner struct {
	// Spec is what the control plane asked the launcher for.
	Spec launcher.Spec

	host    *Host
	guest   *Guest
	server  *MemoryServer
	journal eventJournal
	owner   atomic.Pointer[runnerpb.Owner]
	egress  atomic.Pointer[[]byte]
	// guestDeath receives the answer to Wait.
	guestDeath chan *runnerpb.WaitResponse
	killed     chan struct{}

	// mu keeps a kill from happening in the middle of a step.
	mu      sync.Mutex
	volumes []*mount
}

func newRunner(host *Host, spec launcher.Spec) *Runner {
	r := &Runner{
		Spec:       spec,
		host:       host,
		guestDeath: make(chan *runnerpb.WaitResponse, 1),
		killed:     make(chan struct{}),
	}
	r.guest = newGuest(r)
	_, service := runnerpb.NewRunnerServiceHandler(runnerService{r}, rpc.HandlerOptions())
	r.server = NewMemoryServer(host.lifetime, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodConnect {
			r.tunnel(w, req)
			return
		}
		service.ServeHTTP(w, req)
	}))
	return r
}

// Guest returns the runner's guest.
func (r *Runner) Guest() *Guest { return r.guest }

// Alive reports whether the runner has been neither killed nor stopped.
func (r *Runner) Alive() bool { return !isClosed(r.killed) }

// Kill ends the runner and its guest at once, as SIGKILL does.
func (r *Runner) Kill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Alive() {
		return
	}
	close(r.killed)
	r.server.Close()
	r.guest.shutDown()
	for _, m := range r.volumes {
		m.volume.Close()
	}
}

// CrashGuest makes the runner report that its guest has died. The reason is that of a sandbox.Failure.
func (r *Runner) CrashGuest(reason, message string) {
	r.guestDeath <- &runnerpb.WaitResponse{Reason: reason, Message: message}
}

// Egress returns the gateway's latest configuration, as JSON.
func (r *Runner) Egress() []byte {
	if config := r.egress.Load(); config != nil {
		return *config
	}
	return nil
}

// Emit adds an event to the runner's journal, from which the control plane collects it.
func (r *Runner) Emit(event *audit.Event) error { return r.journal.append(event) }

// step runs an action as a step at which a fault can be injected.
func (r *Runner) step(step Step, action func() error) error {
	noAnswer := errdefs.New(errdefs.Unavailable, "the sandbox's runner did not answer")
	return r.host.faults.run(step, ErrInjected, noAnswer, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.Alive() {
			return noAnswer
		}
		return action()
	})
}

// ownerStep is step for a call that only the runner's owner may make.
func (r *Runner) ownerStep(step Step, caller *runnerpb.Owner, action func() error) error {
	return r.step(step, func() error {
		if err := r.checkOwner(ownerName(caller)); err != nil {
			return err
		}
		return action()
	})
}

// checkOwner refuses a call that was meant for another sandbox or epoch. An unclaimed runner has the empty owner.
func (r *Runner) checkOwner(caller string) error {
	if caller != ownerName(r.owner.Load()) {
		return errdefs.New(errdefs.Conflict, "the runner does not belong to %s", caller)
	}
	return nil
}

func ownerName(owner *runnerpb.Owner) string {
	return fmt.Sprintf("%s.%d", owner.GetSandbox(), owner.GetEpoch())
}

// tunnel connects the caller to the guest agent. The request's host is SANDBOX.EPOCH:PORT.
func (r *Runner) tunnel(w http.ResponseWriter, req *http.Request) {
	if err := r.checkOwner(req.URL.Hostname()); err != nil {
		rpc.WriteError(w, err)
		return
	}
	r.guest.agent.takeOver(w, "HTTP/1.1 200 OK\r\n\r\n")
}

// mountVolume opens a volume's working copy, which fails while another runner has it open for writing.
func (r *Runner) mountVolume(ctx context.Context, v *runnerpb.Volume) error {
	noWait, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	workingCopy, err := volume.Open(noWait, volume.Options{
		Dir:      filepath.Join(r.host.VolumeDir(), v.GetId()),
		Key:      v.GetKey(),
		Size:     v.GetSize(),
		ReadOnly: v.GetReadOnly(),
	})
	if errors.Is(err, volume.ErrBusy) {
		return errdefs.New(errdefs.VolumeInUse, "the volume for %s is in use", v.GetPath())
	}
	if err != nil {
		return fmt.Errorf("open the volume for %s: %w", v.GetPath(), err)
	}
	m := &mount{path: v.GetPath(), readOnly: v.GetReadOnly(), volume: workingCopy}
	r.volumes = append(r.volumes, m)
	return r.guest.files.mount(ctx, m)
}

// runnerService implements runnerpb.RunnerServiceHandler.
type runnerService struct{ *Runner }

func (runnerService) Prepare(context.Context, *runnerpb.PrepareRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

// Start boots the guest. It does not run the template's start and ready scripts.
func (r runnerService) Start(ctx context.Context, req *runnerpb.StartRequest) (*runnerpb.StartResponse, error) {
	return &runnerpb.StartResponse{}, r.step(StartGuest, func() error {
		if err := r.guest.boot(req.GetTemplate()); err != nil {
			return err
		}
		if restore := req.GetRestore(); restore != nil {
			dir := filepath.Join(r.host.CaptureDir(), restore.GetCapture(), runner.CheckpointDir)
			if err := r.guest.restore(dir); err != nil {
				return err
			}
		}
		for _, v := range req.GetVolumes() {
			if err := r.mountVolume(ctx, v); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r runnerService) Claim(_ context.Context, req *runnerpb.ClaimRequest) (*runnerpb.ClaimResponse, error) {
	if hook := r.host.beforeClaim.Load(); hook != nil {
		(*hook)(req.GetOwner().GetSandbox())
	}
	res := &runnerpb.ClaimResponse{Wall: string(backendOf(r.Spec.Isolation)), RecordsSteps: req.GetRecordSteps()}
	return res, r.step(Claim, func() error {
		r.owner.CompareAndSwap(nil, req.GetOwner())
		if err := r.checkOwner(ownerName(req.GetOwner())); err != nil {
			return err
		}
		r.egress.Store(new(req.GetEgress()))
		r.guest.claim(req)
		return nil
	})
}

func (r runnerService) Reconfigure(_ context.Context, req *runnerpb.ReconfigureRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, r.ownerStep(Reconfigure, req.GetOwner(), func() error {
		r.egress.Store(new(req.GetEgress()))
		r.guest.setEnv(req.GetEnv())
		return nil
	})
}

func (r runnerService) Capture(_ context.Context, req *runnerpb.CaptureRequest) (*runnerpb.CaptureResponse, error) {
	res := &runnerpb.CaptureResponse{Runtime: "fake", VolumeSerials: map[uint32]int64{}}
	return res, r.ownerStep(Capture, req.GetOwner(), func() error {
		for _, place := range req.GetBranch() {
			branch := filepath.Join(r.host.VolumeDir(), runner.BranchName(req.GetId(), int(place)))
			if err := r.volumes[place].volume.Branch(branch); err != nil {
				return fmt.Errorf("branch a volume: %w", err)
			}
		}
		if err := r.guest.capture(req.GetId(), req.GetBase(), req.GetMemory()); err != nil {
			return err
		}
		if req.GetMemory() {
			res.Generations = r.guest.generations()
		}
		for place, m := range r.volumes {
			if m.readOnly || !req.GetPinVolumes() {
				continue
			}
			serial, err := m.volume.PinSnapshot()
			if err != nil {
				return fmt.Errorf("pin a volume: %w", err)
			}
			res.VolumeSerials[uint32(place)] = serial
		}
		r.guest.frozen.Store(req.GetHold())
		return nil
	})
}

func (r runnerService) Thaw(_ context.Context, req *runnerpb.ThawRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, r.ownerStep(Thaw, req.GetOwner(), func() error {
		r.guest.frozen.Store(false)
		return nil
	})
}

func (r runnerService) UnpinVolumes(context.Context, *runnerpb.UnpinVolumesRequest) (*emptypb.Empty, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.volumes {
		if m.readOnly {
			continue
		}
		if err := m.volume.UnpinSnapshot(); err != nil {
			return nil, fmt.Errorf("unpin a volume: %w", err)
		}
	}
	return &emptypb.Empty{}, nil
}

func (r runnerService) Activity(_ context.Context, req *runnerpb.ActivityRequest) (*runnerpb.ActivityResponse, error) {
	res := &runnerpb.ActivityResponse{LiveCommands: r.guest.countBusy()}
	if r.guest.Memory() != "" {
		res.Processes = 1 // some process has that memory
	}
	if req.GetFindLastWrite() {
		res.SinceLastWrite = durationpb.New(r.guest.files.sinceLastWrite())
	}
	return res, nil
}

// Usage reports fixed figures.
func (runnerService) Usage(context.Context, *runnerpb.UsageRequest) (*runnerpb.UsageResponse, error) {
	return &runnerpb.UsageResponse{
		CpuTime:   durationpb.New(time.Second),
		Memory:    16 << 20,
		Disk:      1 << 20,
		Unsaved:   new(int64(1 << 20)),
		Processes: 1,
		At:        timestamppb.Now(),
	}, nil
}

func (r runnerService) Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error) {
	return r.journal.read(ctx, req)
}

// Wait ends with its connection when the runner is killed, as the real call does.
func (r runnerService) Wait(ctx context.Context, _ *emptypb.Empty) (*runnerpb.WaitResponse, error) {
	select {
	case death := <-r.guestDeath:
		r.guestDeath <- death // for the next caller
		return death, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
