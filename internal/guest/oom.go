package guest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Relieve stands in for the OOM killer that gVisor lacks. The runner calls it when the sandbox seems to be over its
// memory limit, and it kills the largest processes until the sandbox fits.
func (a *agent) Relieve(ctx context.Context, req *guestpb.RelieveRequest) (*emptypb.Empty, error) {
	pids, err := process.PIDs()
	if err != nil {
		return nil, fmt.Errorf("list the processes: %w", err)
	}
	resident := make(map[int]int64, len(pids))
	var exiting []int
	for _, pid := range pids {
		resident[pid] = process.ResidentMemory(pid)
		if resident[pid] == 0 {
			exiting = append(exiting, pid)
		}
	}
	process.AwaitRelease(ctx, exiting)

	limit := a.settings.Load().GetMemory()
	victims := chooseVictims(resident, process.MemoryHeld(), limit, req.GetExcess())
	for _, pid := range victims {
		info, ok := process.Inspect(pid)
		if !ok {
			continue
		}
		// The notice comes first, so that the command cannot finish without its explanation.
		notice := fmt.Sprintf("%s (pid %d) was killed: it held %d MiB, and %s",
			path.Base(info.Argv[0]), pid, resident[pid]>>20, process.OutOfMemoryReason(limit))
		a.commands.RecordOOMKill(info.Tree, notice)
		a.cells.RecordOOMKill(info.Tree, notice)
		_ = unix.Kill(pid, unix.SIGKILL) // The process may have exited by itself.
	}
	process.AwaitRelease(ctx, victims)
	return &emptypb.Empty{}, nil
}

// chooseVictims returns the processes to kill, largest first. resident has each process's size, held is what the guest
// kernel counts as in use, and reported is the excess that the runner measured.
//
// The runner's figure alone will not do. It includes the pages of processes that have already exited, which a busy
// host is slow to take back, so acting on it would kill small, innocent processes.
func chooseVictims(resident map[int]int64, held, limit, reported int64) []int {
	largestFirst := slices.SortedFunc(maps.Keys(resident), func(a, b int) int {
		return cmp.Compare(resident[b], resident[a])
	})
	if len(largestFirst) == 0 {
		return nil
	}
	// gVisor updates its count only now and then, so it can lag behind a process that grows quickly.
	held = max(held, resident[largestFirst[0]])
	excess := min(reported, held-limit)

	var victims []int
	for _, pid := range largestFirst {
		if excess <= 0 || resident[pid] == 0 {
			break
		}
		victims = append(victims, pid)
		excess -= resident[pid]
	}
	return victims
}
