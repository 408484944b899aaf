package supervisor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	cloneTimeout = 30 * time.Minute
	// maxCloneOutput is how much of git's output a failure quotes.
	maxCloneOutput = 2048
)

// cloneScript also checks out refs that a clone does not fetch, such as that of a pull request.
const cloneScript = `git clone --quiet -- "$1" "./$3" && cd "./$3" || exit
[ -z "$2" ] || git checkout --quiet "$2" -- 2>/dev/null ||
	{ git fetch --quiet origin "$2" && git checkout --quiet FETCH_HEAD; }`

// cloneRepository runs git inside the sandbox, so that the clone goes through the sandbox's gateway.
func (s *supervisor) cloneRepository(ctx context.Context) error {
	git := s.box.Git
	command := &guestpb.StartRequest{
		Id:       ids.New(ids.Command),
		Argv:     []string{"sh", "-c", cloneScript, "clone", git.URL, git.Ref, git.Dir()},
		Env:      map[string]string{"GIT_TERMINAL_PROMPT": "0"},
		Timeout:  durationpb.New(cloneTimeout),
		Internal: true,
	}
	span := audit.NewID(8)
	newEvent := func(kind audit.Type) *audit.Event {
		event := sandboxes.Event(ctx, &s.box, kind, audit.Details{"command": command.GetId()})
		event.Target = audit.Truncate(strings.TrimSpace("git clone " + git.URL + " " + git.Ref))
		event.ParentID = event.SpanID
		event.SpanID = span
		return event
	}

	began := time.Now()
	if err := s.Log.Record(ctx, newEvent(audit.CommandStart)); err != nil {
		return err
	}
	result, err := s.runInGuest(ctx, command)
	if err != nil {
		return err
	}

	exit := result.GetCommand().GetExit()
	end := newEvent(audit.CommandEnd)
	end.Outcome = audit.OK
	if exit.GetCode() != 0 {
		end.Outcome = audit.Failed
	}
	end.Details["exit_code"] = int(exit.GetCode())
	end.Details["duration"] = audit.Seconds(time.Since(began))
	s.Log.RecordOrQueue(ctx, end)

	if exit.GetCode() != 0 {
		output := strings.TrimSpace(string(result.GetStderr()) + exit.GetNotice())
		message := fmt.Sprintf("cannot clone %s: %s", git.URL, rpc.Sanitize(output))
		return &sandbox.Failure{Reason: sandbox.CloneFailed, Message: message}
	}
	return nil
}

func (s *supervisor) runInGuest(ctx context.Context, command *guestpb.StartRequest) (*guestpb.ResultResponse, error) {
	guest := s.Fleet.Client(s.box.Runner).Guest(runners.OwnerOf(&s.box))
	defer guest.Close()
	limit := command.GetTimeout().AsDuration() + guestapi.CallTimeout
	return guestapi.Within(ctx, limit, func(ctx context.Context) (*guestpb.ResultResponse, error) {
		if _, err := guest.Commands.Start(ctx, command); err != nil {
			return nil, err
		}
		query := &guestpb.ResultRequest{Id: command.GetId(), Wait: true, MaxOutput: maxCloneOutput}
		return guest.Commands.Result(ctx, query)
	})
}
