package commands

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// recordStart comes before the start, and gives the command a span of its own within the caller's trace.
func (s *Service) recordStart(ctx context.Context, guest *guestconn.Conn, req *guestpb.StartRequest) (*audit.Event, error) {
	details := audit.Details{"command": req.GetId(), "epoch": guest.Sandbox.Epoch}
	text := req.GetScript()
	if len(req.GetArgv()) > 0 {
		text = strings.Join(req.GetArgv(), " ")
	}
	if len(text) > audit.MaxText {
		details["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	} else if len(req.GetArgv()) > 0 {
		details["argv"] = req.GetArgv()
	}
	// The variables' values may be secrets.
	variables := strings.Join(slices.Sorted(maps.Keys(req.GetEnv())), " ")
	for name, value := range map[string]string{"user": req.GetUser(), "cwd": req.GetCwd(), "variables": variables} {
		if value != "" {
			details[name] = audit.Truncate(value)
		}
	}
	if req.GetTerminal() != nil {
		details["terminal"] = true
	}
	e := guest.Event(ctx, audit.CommandStart, text, details)
	e.DedupKey, e.Content = req.GetId(), audit.Content{}.Add("stdin", req.GetStdin())
	traced := e.ParentID != ""
	e.ParentID = e.SpanID
	e.SpanID = fmt.Sprintf("%.8x", sha256.Sum256([]byte(req.GetId())))
	if _, set := req.GetEnv()["TRACEPARENT"]; traced && !set {
		req.Env = maps.Collect(maps.All(req.GetEnv()))
		req.Env["TRACEPARENT"] = e.Traceparent()
	}
	return e, s.Log.Record(ctx, e)
}

func endOf(start *audit.Event, outcome string, details audit.Details) *audit.Event {
	details["command"] = start.Details["command"]
	return start.FollowUp(audit.CommandEnd, outcome, details)
}

// recordEnd records, once, how the guest says that a command ended. It ignores one that the host never started there.
func (s *Service) recordEnd(ctx context.Context, guest *guestconn.Conn, id string, command *guestpb.Command) {
	if command.GetExit() == nil {
		return
	}
	s.Log.RecordEnd(ctx, guest.Sandbox.ID, id, func(start *audit.Event) *audit.Event {
		return s.describeEnd(ctx, guest, id, command, start)
	})
}

func (s *Service) describeEnd(
	ctx context.Context, guest *guestconn.Conn, id string, command *guestpb.Command, start *audit.Event,
) *audit.Event {
	exit := command.GetExit()
	took := min(exit.GetAt().AsTime().Sub(command.GetStartedAt().AsTime()), time.Since(start.Time))
	e := endOf(start, audit.OK, audit.Details{
		"exit_code": int(exit.GetCode()), "duration": audit.Seconds(took),
		"stdout_bytes": command.GetStdout().GetEnd(), "stderr_bytes": command.GetStderr().GetEnd(),
	})
	if exit.GetCode() != 0 {
		e.Outcome, e.Details["timed_out"], e.Details["out_of_memory"] = audit.Failed, exit.GetTimedOut(), exit.GetOutOfMemory()
	}
	if s.Log.StoresContent(ctx, e.Team) {
		result, _ := fetch(ctx, guest, &guestpb.ResultRequest{Id: id, MaxOutput: audit.MaxContent}, 0) // the end is recorded without it
		e.Content = audit.Content{}.Add("stdout", result.GetStdout()).Add("stderr", result.GetStderr())
	}
	return e
}

// watch records the end of a command that no call may be waiting for. It returns if the sandbox ends first.
func (s *Service) watch(ctx context.Context, guest *guestconn.Conn, id string) {
	if result, err := fetch(ctx, guest, &guestpb.ResultRequest{Id: id, Wait: true, Bystander: true}, 0); err == nil {
		s.recordEnd(ctx, guest, id, result.GetCommand())
	}
}

// Resume watches the commands that were started under an earlier server, or before a pause.
func (s *Service) Resume() {
	s.Guests.OnResume(func(ctx context.Context, guest *guestconn.Conn) {
		list, _ := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.CommandList, error) {
			return guest.Commands.List(ctx, &emptypb.Empty{})
		})
		// A guest's list is bounded by the size of a message alone.
		for _, command := range list.GetCommands()[:min(len(list.GetCommands()), 2048)] {
			if command.GetExit() != nil {
				s.recordEnd(ctx, guest, command.GetId(), command)
			} else if s.Log.Find(ctx, command.GetId()) != nil {
				go s.watch(ctx, guest, command.GetId())
			}
		}
	})
}
