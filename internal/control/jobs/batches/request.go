package batches

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const defaultTimeout = time.Hour

// The labels on each task's sandbox.
const (
	batchLabel = "paddock.batch"
	taskLabel  = "paddock.task"
)

// requestOf translates a request from its form in the API to its stored form.
func requestOf(in *paddock.BatchRequest) (*request, error) {
	create, err := json.Marshal(in.Sandbox)
	if err != nil {
		return nil, fmt.Errorf("encode the sandbox settings: %w", err)
	}
	req := &request{
		Name:        in.Name,
		Sandbox:     create,
		Concurrency: in.Concurrency,
		Repeat:      in.Repeat,
		Timeout:     jobs.Seconds(in.Timeout),
		Budget:      in.Budget,
		MaxTokens:   in.MaxTokens,
		Volume:      in.Volume,
		OwnsVolume:  in.OwnsVolume,
	}
	for _, t := range in.Tasks {
		req.Tasks = append(req.Tasks, taskOf(t))
	}
	return req, nil
}

func taskOf(in paddock.Task) task {
	return task{
		ID:         in.ID,
		Command:    in.Command,
		Prompt:     in.Prompt,
		Template:   in.Template,
		Git:        in.Git,
		Ref:        in.Ref,
		Env:        in.Env,
		Files:      taskFilesOf(in.Files),
		Outputs:    in.Outputs,
		Timeout:    jobs.Seconds(in.Timeout),
		Check:      in.Check,
		CheckFiles: taskFilesOf(in.CheckFiles),
	}
}

func taskFilesOf(in []paddock.TaskFile) []taskFile {
	var out []taskFile
	for _, file := range in {
		out = append(out, taskFile{Path: file.Path, Text: file.Text, From: file.From})
	}
	return out
}

// sandboxSettings decodes the settings that the batch's sandboxes share.
func (r *request) sandboxSettings() (paddock.CreateRequest, error) {
	var settings paddock.CreateRequest
	if len(r.Sandbox) == 0 {
		return settings, nil
	}
	if err := json.Unmarshal(r.Sandbox, &settings); err != nil {
		return settings, fmt.Errorf("decode the batch's sandbox settings: %w", err)
	}
	return settings, nil
}

func (r *request) timeoutOf(t *task) time.Duration {
	return cmp.Or(time.Duration(t.Timeout), time.Duration(r.Timeout), defaultTimeout)
}

// sandboxRequest describes the task's sandbox: the batch's settings, overridden by the task's own.
func (t *task) sandboxRequest(settings paddock.CreateRequest, batchID string) lifecycle.Request {
	req := lifecycle.RequestOf(settings)
	req.Ephemeral = true
	req.Idle = new(time.Duration) // never pause
	req.Template = cmp.Or(t.Template, req.Template)
	req.Env = merge(req.Env, t.Env)
	req.Labels = merge(req.Labels, map[string]string{batchLabel: batchID, taskLabel: t.ID})

	req.Ref = cmp.Or(t.Ref, req.Ref)
	if t.Git != "" {
		// The batch's ref belongs to the batch's repository.
		req.Git = t.Git
		req.Ref = t.Ref
	}

	// Only a task with a prompt gets the coding agent, and with it the key for the agent's model.
	if t.Prompt == "" {
		req.Agent = nil
	} else if req.Agent == nil {
		req.Agent = &sandbox.Agent{}
	}
	return req
}

func merge(base, overrides map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, base)
	maps.Copy(merged, overrides)
	return merged
}
