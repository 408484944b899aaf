package guest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Activity reports what the server's idle monitor needs to decide whether to pause the sandbox.
func (a *agent) Activity(context.Context, *emptypb.Empty) (*guestpb.ActivityResponse, error) {
	pids, err := process.PIDs()
	if err != nil {
		return nil, fmt.Errorf("list the processes: %w", err)
	}
	processCount := len(pids)

	residents := a.commands.ResidentPIDs()
	busy := a.commands.CountBusy() + a.cells.CountUnfinished()
	if busy == 0 {
		busy = a.jobs.Count(pids, a.cells.KernelPIDs(), residents)
	}

	// A coding agent's own CPU time is left out, or its timers and garbage collector would keep the sandbox awake. The
	// processes that it has started still count.
	pids = slices.DeleteFunc(pids, func(pid int) bool { return slices.Contains(residents, pid) })
	return &guestpb.ActivityResponse{
		Processes:    int32(processCount),
		LiveCommands: int32(busy),
		CpuTime:      durationpb.New(process.CPUTime(pids)),
	}, nil
}

// SinceLastWrite reports how long ago a file in the writable layer last changed.
func (a *agent) SinceLastWrite(ctx context.Context, _ *emptypb.Empty) (*durationpb.Duration, error) {
	last, err := a.layer.LastWrite(ctx)
	if err != nil {
		return nil, fmt.Errorf("find the last write: %w", err)
	}
	return durationpb.New(time.Since(last)), nil
}

// Stats reports the resource usage that the host cannot measure from outside.
func (a *agent) Stats(context.Context, *emptypb.Empty) (*guestpb.StatsResponse, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs("/", &disk); err != nil {
		return nil, fmt.Errorf("measure the disk: %w", err)
	}
	pids, err := process.PIDs()
	if err != nil {
		return nil, fmt.Errorf("list the processes: %w", err)
	}
	return &guestpb.StatsResponse{
		DiskUsed:   int64(disk.Blocks-disk.Bfree) * disk.Bsize,
		Processes:  int32(len(pids)),
		MemoryUsed: a.processes.MemoryUsed(),
	}, nil
}

// Processes lists the user's processes.
func (a *agent) Processes(context.Context, *emptypb.Empty) (*guestpb.ProcessesResponse, error) {
	pids, err := process.PIDs()
	if err != nil {
		return nil, fmt.Errorf("list the processes: %w", err)
	}

	var res guestpb.ProcessesResponse
	var names users.NameCache
	for _, pid := range pids {
		info, ok := process.Inspect(pid)
		if !ok {
			continue
		}
		for i, arg := range info.Argv {
			info.Argv[i] = rpc.Sanitize(arg)
		}
		res.Processes = append(res.Processes, &guestpb.Process{
			Pid:     int32(pid),
			Parent:  int32(info.Parent),
			User:    names.User(info.UID),
			Argv:    info.Argv,
			Memory:  process.ResidentMemory(pid),
			Command: rpc.Sanitize(info.Tree),
		})
	}
	return &res, nil
}
