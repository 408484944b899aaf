package api

import (
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/control/jobs/batches"
	"github.com/paddock-run/paddock/internal/control/jobs/gpus"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// This file translates between the API's types and the types in which jobs are stored. The two are separate, so that a
// change to the API cannot change a stored format.

func answerOf(answer paddock.PermissionAnswer) acp.Answer {
	return acp.Answer{Request: answer.Request, Deny: answer.Deny, Always: answer.Always}
}

func turnEventInfo(event turnlog.Event) paddock.TurnEvent {
	info := paddock.TurnEvent{
		Number: event.Number,
		Time:   event.Time,
		Type:   event.Type,
		Text:   event.Text,
		Path:   event.Path,
		State:  event.State,
	}
	for _, step := range event.Plan {
		info.Plan = append(info.Plan, paddock.PlanStep{Text: step.Text, Status: step.Status})
	}
	if event.Tool != nil {
		info.Tool = new(toolUseInfo(*event.Tool))
	}
	if event.Permission != nil {
		info.Permission = new(permissionInfo(*event.Permission))
	}
	if event.Context != nil {
		info.Context = &paddock.Window{Used: event.Context.Used, Size: event.Context.Size}
	}
	if event.Tokens != nil {
		info.Tokens = new(paddock.Tokens(*event.Tokens))
	}
	return info
}

func toolUseInfo(call turnlog.ToolCall) paddock.ToolUse {
	return paddock.ToolUse{
		ID:     call.ID,
		Title:  call.Title,
		Kind:   call.Kind,
		Status: call.Status,
		Input:  call.Input,
		Output: call.Output,
	}
}

func permissionInfo(permission turnlog.Permission) paddock.Permission {
	return paddock.Permission{
		ID:     permission.ID,
		Tool:   toolUseInfo(permission.Tool),
		Answer: permission.Answer,
		By:     permission.By,
	}
}

func pendingPermissionInfo(request *acp.PermissionRequest) paddock.Permission {
	return permissionInfo(request.Permission)
}

func changedFileInfo(file agents.ChangedFile) paddock.ChangedFile {
	return paddock.ChangedFile{Path: file.Path, Type: file.Type}
}

func taskResultInfo(result batches.Result) paddock.TaskResult {
	return paddock.TaskResult{
		Number:      result.Number,
		ID:          result.ID,
		Repeat:      result.Repeat,
		Status:      result.Status,
		Score:       result.Score,
		Error:       result.Error,
		ExitCode:    result.ExitCode,
		Stdout:      result.Stdout,
		Stderr:      result.Stderr,
		Reply:       result.Reply,
		CheckOutput: result.CheckOutput,
		Truncated:   result.Truncated,
		Outputs:     result.Outputs,
		Missing:     result.Missing,
		Sandbox:     result.Sandbox,
		Turn:        result.Turn,
		Attempts:    result.Attempts,
		Duration:    paddock.Duration(result.Duration),
		Tokens:      paddock.Tokens(result.Tokens),
		Cost:        result.Cost,
	}
}

func taskComparisonInfo(task batches.TaskComparison) paddock.TaskComparison {
	return paddock.TaskComparison{ID: task.ID, Before: task.Before, After: task.After, Change: task.Change}
}

func gpuRequestOf(req paddock.GPURequest) *gpus.Request {
	return &gpus.Request{
		Argv:     req.Argv,
		Script:   req.Script,
		User:     req.User,
		Cwd:      req.Cwd,
		Env:      req.Env,
		Outputs:  req.Outputs,
		Memory:   int64(req.Memory),
		CPUs:     req.CPUs,
		MaxTime:  jobs.Seconds(req.MaxTime),
		MaxSpend: req.MaxSpend,
	}
}

func leaseOutputInfo(output gpus.Output) paddock.LeaseOutput {
	return paddock.LeaseOutput{Number: output.Number, Stream: output.Stream, Data: output.Data}
}
