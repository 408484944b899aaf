package commands

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// maxResumedCommands bounds the work that a guest can cause, since its list is limited only by the size of a message.
const maxResumedCommands = 2048

// startEvent returns the event for a command's start. If the caller is part of a trace, it also passes that trace on to
// the command in the variable TRACEPARENT, unless the request sets that variable.
func startEvent(ctx context.Context, guest *guestconn.Conn, req *guestpb.StartRequest) *audit.Event {
	text := req.GetScript()
	if len(req.GetArgv()) > 0 {
		text = strings.Join(req.GetArgv(), " ")
	}
	e := guest.Event(ctx, audit.CommandStart, text, startDetails(req, text))
	e.Content = audit.Content{}.Add("stdin", req.GetStdin())

	callerIsTraced := e.ParentID != ""
	guest.MarkStart(e, req.GetId())
	if _, isSet := req.GetEnv()["TRACEPARENT"]; callerIsTraced && !isSet {
		env := map[string]string{"TRACEPARENT": e.Traceparent()}
		maps.Copy(env, req.GetEnv())
		req.Env = env
	}
	return e
}

func startDetails(req *guestpb.StartRequest, text string) audit.Details {
	details := audit.Details{"command": req.GetId()}
	if len(text) > audit.MaxText {
		// The event's target is truncated, so a hash stands for the whole text.
		details["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	} else if len(req.GetArgv()) > 0 {
		details["argv"] = req.GetArgv()
	}

	addText := func(name, value string) {
		if value != "" {
			details[name] = audit.Truncate(value)
		}
	}
	addText("user", req.GetUser())
	addText("cwd", req.GetCwd())
	// Only the names are recorded, because the values may be secrets.
	addText("variables", strings.Join(slices.Sorted(maps.Keys(req.GetEnv())), " "))

	if req.GetTerminal() != nil {
		details["terminal"] = true
	}
	return details
}

// recordInput records input only for a team that stores content. Without the content, an event for every key press
// would say nothing.
func (s *Service) recordInput(ctx context.Context, guest *guestconn.Conn, req *guestpb.InputRequest) error {
	if len(req.GetData()) == 0 || !s.Log.StoresContent(ctx, guest.Sandbox.Team) {
		return nil
	}
	e := guest.Event(ctx, audit.CommandInput, "", audit.Details{"command": req.GetId(), "bytes": len(req.GetData())})
	e.Content = audit.Content{}.Add("stdin", req.GetData())
	return s.Log.Record(ctx, e)
}

// recordIfExited records a command's end if the guest's description of the command says that it has exited.
func (s *Service) recordIfExited(ctx context.Context, guest *guestconn.Conn, id string, command *guestpb.Command) {
	exit := command.GetExit()
	if exit == nil {
		return
	}

	s.Guests.RecordEnd(ctx, s.Log, guest, id, func(end *audit.Event, startedAt time.Time) {
		// The guest's clock is more exact, but is trusted only up to the time that has passed on the server.
		duration := min(exit.GetAt().AsTime().Sub(command.GetStartedAt().AsTime()), time.Since(startedAt))
		end.Type = audit.CommandEnd
		end.Outcome = audit.OK
		end.Details = audit.Details{
			"command":      id,
			"exit_code":    int(exit.GetCode()),
			"duration":     audit.Seconds(duration),
			"stdout_bytes": command.GetStdout().GetEnd(),
			"stderr_bytes": command.GetStderr().GetEnd(),
		}
		if exit.GetCode() != 0 {
			end.Outcome = audit.Failed
			end.Details["timed_out"] = exit.GetTimedOut()
			end.Details["out_of_memory"] = exit.GetOutOfMemory()
		}

		if s.Log.StoresContent(ctx, end.Team) {
			// If the output cannot be fetched, the end is recorded without it.
			result, _ := fetchResult(ctx, guest, &guestpb.ResultRequest{Id: id, MaxOutput: audit.MaxContent}, 0)
			end.Content = audit.Content{}.Add("stdout", result.GetStdout()).Add("stderr", result.GetStderr())
		}
	})
}

// watch records the end of a command that no request may be waiting for. It returns early if the sandbox stops.
func (s *Service) watch(ctx context.Context, guest *guestconn.Conn, id string) {
	result, err := fetchResult(ctx, guest, &guestpb.ResultRequest{Id: id, Wait: true, Bystander: true}, 0)
	if err == nil {
		s.recordIfExited(ctx, guest, id, result.GetCommand())
	}
}

// WatchResumedGuests arranges to record the ends of the commands that were started under an earlier server or before a
// pause, which nothing in this server is watching. Call it once, at startup.
func (s *Service) WatchResumedGuests() { s.Guests.OnResume(s.watchAll) }

// watchDelay lets a guest that has just been restored run its first command before it is asked for its old ones.
const watchDelay = 150 * time.Millisecond

func (s *Service) watchAll(ctx context.Context, guest *guestconn.Conn) {
	if !ctxtime.Sleep(ctx, watchDelay) {
		return
	}
	// If the guest does not answer, each end is still recorded when a user next asks about the command.
	list, _ := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.CommandList, error) {
		return listCommands(ctx, guest)
	})

	commands := list.GetCommands()
	for _, command := range commands[:min(len(commands), maxResumedCommands)] {
		if command.GetExit() != nil {
			s.recordIfExited(ctx, guest, command.GetId(), command)
		} else if s.Guests.AwaitsEnd(ctx, guest, command.GetId()) {
			go s.watch(ctx, guest, command.GetId())
		}
	}
}
