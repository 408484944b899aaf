package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	readyPollInterval = 100 * time.Millisecond
	// maxStartOutput limits how much output of a failed start command is quoted in the error.
	maxStartOutput = 2048
)

// setUpTemplate does everything that all sandboxes of a template have in common: it applies the template's settings,
// runs its warm-up cells and its start command, and waits until its ready command succeeds.
func (m *machine) setUpTemplate(ctx context.Context, template *runnerpb.Template) error {
	if _, err := m.agent.Agent.Configure(ctx, m.templateSettings); err != nil {
		return err
	}
	if err := m.runWarmUpCells(ctx, template.GetWarm()); err != nil {
		return err
	}

	var startID string
	if template.GetStart() != "" {
		startID = ids.New(ids.Command)
		start := &guestpb.StartRequest{Id: startID, Script: template.GetStart(), Background: true}
		if _, err := m.agent.Commands.Start(ctx, start); err != nil {
			return err
		}
	}

	if template.GetReady() == "" {
		return nil
	}
	return m.poll(ctx, readyPollInterval, func() (bool, error) {
		if startID != "" {
			if err := m.checkStartCommand(ctx, startID); err != nil {
				return false, err
			}
		}
		return m.runScript(ctx, template.GetReady())
	})
}

// checkStartCommand returns an error if the template's start command has exited with a status other than 0.
func (m *machine) checkStartCommand(ctx context.Context, id string) error {
	res, err := m.agent.Commands.Result(ctx, &guestpb.ResultRequest{Id: id, MaxOutput: maxStartOutput})
	if err != nil {
		return err
	}
	if code := res.GetCommand().GetExit().GetCode(); code != 0 {
		stderr := rpc.Sanitize(string(res.GetStderr()))
		return fmt.Errorf("the template's start command ended with status %d: %s", code, stderr)
	}
	return nil
}

// runWarmUpCells starts the code interpreter of each language in cells, and runs that language's code in it.
func (m *machine) runWarmUpCells(ctx context.Context, cells map[string]string) error {
	for _, language := range slices.Sorted(maps.Keys(cells)) {
		if err := m.runWarmUpCell(ctx, language, cells[language]); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) runWarmUpCell(ctx context.Context, language, code string) error {
	cell := &guestpb.CellRequest{
		Id:      ids.New(ids.Cell),
		Context: &guestpb.ContextRequest{Id: ids.New(ids.Context), Name: language, Language: language},
		Code:    code,
		Warm:    true,
	}
	if _, err := m.agent.Code.Run(ctx, cell); err != nil {
		return err
	}

	read := &guestpb.ReadCellRequest{Id: cell.GetId(), Offset: -1, Await: guestpb.Await_AWAIT_END}
	res, err := m.agent.Code.Read(ctx, read)
	if err != nil {
		return err
	}
	if cellErr := res.GetCell().GetError(); cellErr != nil {
		description := rpc.Sanitize(cellErr.GetName() + ": " + cellErr.GetMessage())
		return fmt.Errorf("the template's %s cell failed: %s", language, description)
	}
	return nil
}

// runScript runs a shell script to completion, and reports whether it exited with status 0.
func (m *machine) runScript(ctx context.Context, script string) (succeeded bool, err error) {
	start := &guestpb.StartRequest{Id: ids.New(ids.Command), Script: script}
	res, err := m.agent.Commands.Run(ctx, &guestpb.RunRequest{Start: start, MaxOutput: 1})
	if err != nil {
		return false, err
	}

	// Run returns no result for a command that takes long.
	if res.GetCommand() == nil {
		res, err = m.agent.Commands.Result(ctx, &guestpb.ResultRequest{Id: start.GetId(), Wait: true})
		if err != nil {
			return false, err
		}
	}
	return res.GetCommand().GetExit().GetCode() == 0, nil
}

// runWarmUpCommand pays the costs of a guest's first command in advance: faulting in the guest agent, finding the
// shell, and creating the host processes that run the guest's code. A failure is harmless.
func (m *machine) runWarmUpCommand(ctx context.Context) {
	_, _ = m.runScript(ctx, "sh -c echo; exit")
}
