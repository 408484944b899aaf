package sandboxes

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const cloneTimeout = 30 * time.Minute

// cloneScript takes a ref that a clone does not bring too, such as that of a pull request.
const cloneScript = `git clone --quiet -- "$1" "./$3" && cd "./$3" || exit
[ -z "$2" ] || git checkout --quiet "$2" -- 2>/dev/null || { git fetch --quiet origin "$2" && git checkout --quiet FETCH_HEAD; }`

// clone fetches the sandbox's repository from inside it, and so through its gateway.
func (k *keeper) clone(ctx context.Context) error {
	git := k.box.Git
	if git.URL == "" {
		return nil
	}
	guest := k.service.Fleet.Client(k.box.Runner).Guest(ownerOf(&k.box))
	defer guest.Close()
	began := time.Now()
	span := audit.NewID(8)
	req := &guestpb.StartRequest{
		Id: ids.New(ids.Command), Argv: []string{"sh", "-c", cloneScript, "clone", git.URL, git.Ref, git.Folder()},
		Env: map[string]string{"GIT_TERMINAL_PROMPT": "0"}, Timeout: durationpb.New(cloneTimeout),
	}
	step := func(kind audit.Type) *audit.Event {
		e := event(ctx, &k.box, kind, audit.Details{"command": req.GetId()})
		e.Target, e.SpanID, e.ParentID = audit.Truncate(strings.TrimSpace("git clone "+git.URL+" "+git.Ref)), span, e.SpanID
		return e
	}
	if err := k.service.Log.Record(ctx, step(audit.CommandStart)); err != nil {
		return err
	}
	result, err := Within(ctx, cloneTimeout+CallTimeout, func(ctx context.Context) (*guestpb.ResultResponse, error) {
		if _, err := guest.Commands.Start(ctx, req); err != nil {
			return nil, err
		}
		return guest.Commands.Result(ctx, &guestpb.ResultRequest{Id: req.GetId(), Wait: true, MaxOutput: 2048})
	})
	if err != nil {
		return err
	}
	exit := result.GetCommand().GetExit()
	end := step(audit.CommandEnd)
	defer k.service.Log.RecordOrQueue(ctx, end)
	end.Outcome, end.Details["exit_code"], end.Details["duration"] = audit.OK, int(exit.GetCode()), audit.Seconds(time.Since(began))
	if exit.GetCode() != 0 {
		end.Outcome = audit.Failed
		said := strings.TrimSpace(string(result.GetStderr()) + exit.GetNotice())
		return &sandbox.Failure{Reason: sandbox.CloneFailed, Message: fmt.Sprintf("cannot clone %s: %s", git.URL, rpc.Sanitize(said))}
	}
	return nil
}
