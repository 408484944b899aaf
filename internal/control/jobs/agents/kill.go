package agents

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// harnessTagPrefix, followed by the session's name, is the tag that marks a guest's command as a harness.
const harnessTagPrefix = "agent:"

// killScope says which processes to kill.
type killScope int

const (
	killHarnessOnly killScope = iota
	killWithChildren
)

// killHarness succeeds if the harness has already exited.
func killHarness(ctx context.Context, guest *guestconn.Conn, commandID string, scope killScope) error {
	req := &guestpb.SignalRequest{Id: commandID, Signal: "KILL", LeaderOnly: scope == killHarnessOnly}
	_, err := guest.Commands.Signal(ctx, req)
	if errdefs.Is(err, errdefs.CommandNotFound, errdefs.CommandEnded) {
		return nil
	}
	return err
}

// killOrphanedHarnesses runs when a sandbox starts from a checkpoint. It kills each harness that is in the middle of a
// turn that is no longer running there, as after a fork or a recovery from such a moment. Otherwise the harness would
// repeat work that has already been done.
func (s *Service) killOrphanedHarnesses(ctx context.Context, guest *guestconn.Conn) {
	box := guest.Sandbox
	// Most lineages have never had a turn, and need no call to the guest.
	turns, _ := s.Jobs.Records(ctx, database.JobFilter{Lineage: box.Lineage}, database.Page{Limit: 1})
	if len(turns) == 0 {
		return
	}

	_, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (any, error) {
		return nil, s.findAndKillOrphans(ctx, guest)
	})
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot check for a coding agent that was left in the middle of a turn", "sandbox", box.ID, "error", err)
	}
}

// findAndKillOrphans reads the commands, then the turns, and then the session files. In that order, the harness of a
// turn that begins or ends meanwhile is never mistaken for an orphan.
func (s *Service) findAndKillOrphans(ctx context.Context, guest *guestconn.Conn) error {
	box := guest.Sandbox
	list, err := guest.Commands.List(ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	active, err := s.Jobs.List(ctx, database.JobFilter{Sandbox: box.ID, Active: true}, database.Page{})
	if err != nil {
		return fmt.Errorf("list the sandbox's turns: %w", err)
	}
	inUse := map[string]bool{}
	for _, turn := range active {
		// A turn from before the sandbox last went back to an earlier state is about to end as lost.
		if turn.Progress.Epoch >= box.Timeline {
			inUse[turn.Progress.Command] = true
		}
	}

	for _, command := range list.GetCommands() {
		session, tagged := strings.CutPrefix(command.GetTag(), harnessTagPrefix)
		isRunningHarness := tagged && command.GetResident() && command.GetExit() == nil
		if !isRunningHarness || inUse[command.GetId()] {
			continue
		}
		saved, err := readSessionFile(ctx, guest, session)
		if err != nil {
			return err
		}
		if saved.Command == command.GetId() && command.GetStdinBytes() <= saved.IdleOffset {
			continue // the harness is idle, and can take the session's next turn
		}
		if err := killHarness(ctx, guest, command.GetId(), killWithChildren); err != nil {
			return err
		}
	}
	return nil
}
