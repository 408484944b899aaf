package guest

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/cells"
	"github.com/paddock-run/paddock/internal/guest/commands"
	"github.com/paddock-run/paddock/internal/guest/overlay"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/guest/vm"
	"github.com/paddock-run/paddock/internal/guest/volumes"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// agent serves the calls about the guest as a whole.
type agent struct {
	table    *process.Table
	commands *commands.Service
	cells    *cells.Service
	layer    *overlay.Layer
	writes   writeGate
	jobs     process.Jobs
	settings atomic.Pointer[guestpb.Settings]
	// trusting has the variables that point programs at the gateway's certificate.
	trusting map[string]string
	// waker is nil under gVisor.
	waker *vm.Waker
}

func (a *agent) Hello(ctx context.Context, req *guestpb.HelloRequest) (res *guestpb.HelloResponse, err error) {
	if call, ok := connect.CallInfoForHandlerContext(ctx); ok && a.waker != nil && req.GetNow() != nil {
		peer, _ := netip.ParseAddrPort(call.Peer().Addr)
		err = a.waker.Wake(req.GetNow().AsTime(), req.GetSeed(), peer)
	}
	return &guestpb.HelloResponse{Capability: guestapi.Capability, OwnKernel: a.waker != nil}, err
}

func (a *agent) Configure(_ context.Context, next *guestpb.Settings) (*emptypb.Empty, error) {
	old := a.settings.Load()
	if next.GetHostname() != old.GetHostname() {
		if err := rootfs.SetHostname(next.GetHostname()); err != nil {
			return nil, err
		}
	}
	if next.GetMaxProcesses() != old.GetMaxProcesses() {
		if err := a.table.Limit(int(next.GetMaxProcesses())); err != nil {
			return nil, err
		}
	}
	if next.GetMemory() != old.GetMemory() {
		if err := a.table.LimitMemory(next.GetMemory()); err != nil {
			return nil, err
		}
		// Half, as on Linux: killing processes would not free what is stored there.
		if err := rootfs.MountSharedMemory(next.GetMemory() / 2); err != nil {
			return nil, err
		}
	}
	if next.GetTrust() != old.GetTrust() {
		var err error
		if a.trusting, err = rootfs.Trust(next.GetTrust()); err != nil {
			return nil, err
		}
	}
	if err := a.mount(old.GetMounts(), next); err != nil {
		return nil, err
	}
	env := map[string]string{}
	maps.Copy(env, a.trusting)
	maps.Copy(env, next.GetEnv())
	next.Env = env
	a.settings.Store(next)
	if next.GetNotice() != "" {
		a.commands.Announce(next.GetNotice())
	}
	if next.GetResumed() {
		return &emptypb.Empty{}, a.thaw()
	}
	if next.GetHostname() != old.GetHostname() {
		a.commands.Forget(0) // what ran before a claim is none of the user's
		a.cells.Forget()
		if a.waker == nil {
			return &emptypb.Empty{}, rootfs.RenewBootID()
		}
	}
	return &emptypb.Empty{}, nil
}

func (a *agent) mount(old []*guestpb.Mount, next *guestpb.Settings) error {
	if len(old) > 0 && next.GetResumed() && a.waker != nil {
		volumes.Forget()
	}
	if len(old) > 0 || len(next.GetMounts()) == 0 {
		return nil
	}
	if a.waker != nil {
		pid, err := volumes.Start()
		process.Helper.Store(int64(pid))
		if err != nil {
			return err
		}
	}
	return volumes.Bind(next.GetMounts())
}

// Freeze stops the file calls first, so that the user's processes do not stand still while a long call ends.
func (a *agent) Freeze(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	if err := a.writes.close(ctx); err != nil {
		return nil, fmt.Errorf("wait for file calls to end: %w", err)
	}
	if err := a.table.Freeze(ctx); err != nil {
		return nil, fmt.Errorf("freeze the processes: %w", err)
	}
	if len(a.settings.Load().GetMounts()) > 0 {
		_ = volumes.Flush() // a write that failed is its writer's to hear of
	}
	return &emptypb.Empty{}, nil
}

func (a *agent) volumeIsMapped() bool {
	return len(a.settings.Load().GetMounts()) > 0 && len(volumes.Mapped()) > 0
}

func (a *agent) thaw() error {
	a.writes.open()
	return a.table.Thaw()
}

func (a *agent) Thaw(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.thaw()
}

func (a *agent) Activity(context.Context, *emptypb.Empty) (*guestpb.ActivityResponse, error) {
	pids, err := process.PIDs()
	residents := a.commands.Residents()
	live := a.commands.Live() + a.cells.Live()
	if live == 0 {
		live = a.jobs.Count(pids, a.cells.Kernels(), residents)
	}
	res := &guestpb.ActivityResponse{Processes: int32(len(pids)), LiveCommands: int32(live)}
	// A harness's timers and garbage collector would keep the sandbox awake. What it has started still does.
	res.CpuTime = durationpb.New(process.CPUTime(slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(residents, pid) })))
	return res, err
}

func (a *agent) SinceLastWrite(ctx context.Context, _ *emptypb.Empty) (*durationpb.Duration, error) {
	last, err := a.layer.LastWrite(ctx)
	if err != nil {
		return nil, fmt.Errorf("find the last write: %w", err)
	}
	return durationpb.New(time.Since(last)), nil
}

func (a *agent) Explain(_ context.Context, req *guestpb.ExplainRequest) (*emptypb.Empty, error) {
	a.commands.Explain(req.GetText())
	a.cells.Explain(req.GetText())
	return &emptypb.Empty{}, nil
}

func (a *agent) Stats(context.Context, *emptypb.Empty) (*guestpb.StatsResponse, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs("/", &fs); err != nil {
		return nil, err
	}
	pids, err := process.PIDs()
	return &guestpb.StatsResponse{DiskUsed: int64(fs.Blocks-fs.Bfree) * fs.Bsize, Processes: int32(len(pids)), MemoryUsed: a.table.MemoryUsed()}, err
}

func (a *agent) Processes(context.Context, *emptypb.Empty) (*guestpb.ProcessesResponse, error) {
	pids, err := process.PIDs()
	var out guestpb.ProcessesResponse
	var names users.Names
	for _, pid := range pids {
		info, ok := process.Inspect(pid)
		if !ok {
			continue
		}
		for i, arg := range info.Argv {
			info.Argv[i] = rpc.Sanitize(arg)
		}
		out.Processes = append(out.Processes, &guestpb.Process{
			Pid: int32(pid), Parent: int32(info.Parent), User: names.User(info.UID),
			Argv: info.Argv, Memory: process.Resident(pid), Command: rpc.Sanitize(info.Tree),
		})
	}
	return &out, err
}
