package paddock

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// CodeRequest describes a cell.
type CodeRequest struct {
	Code     string            `json:"code"`
	Language string            `json:"language,omitempty" doc:"python, javascript, typescript, sql, bash, or the name of an installed Jupyter kernel. The default is the context's, or else python."`
	Context  string            `json:"context,omitempty" doc:"An ID or name. A name that is new makes one. The default is the one that is named for the language."`
	Env      map[string]string `json:"env,omitempty" doc:"Variables for this cell alone"`
	Timeout  Duration          `json:"timeout,omitempty" doc:"Interrupt it when it has run for this long; the default is never"`
	Wait     *bool             `json:"wait,omitempty" doc:"Reply when it has ended, which is the default"`
}

// CellInfo describes a cell.
type CellInfo struct {
	ID        string     `json:"id"`
	Context   string     `json:"context"`
	Language  string     `json:"language"`
	State     string     `json:"state" enum:"queued,running,ended"`
	Count     int64      `json:"count" doc:"Its place among its kernel's cells"`
	Stdout    string     `json:"stdout"`
	Stderr    string     `json:"stderr"`
	Results   []Result   `json:"results" nullable:"false"`
	Error     *CellError `json:"error" doc:"Null unless it has failed"`
	ExitCode  *int       `json:"exit_code,omitempty" doc:"Of a bash cell's last command"`
	TimedOut  bool       `json:"timed_out"`
	Truncated bool       `json:"truncated" doc:"It printed over 8 MiB, or had over 24 MiB of results"`
	Restarted bool       `json:"restarted" doc:"The context lost its state, just before this cell or during it"`
	Notice    string     `json:"notice,omitempty" doc:"Explains what the error does not"`
	StartedAt *time.Time `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
}

// CellError is why a cell failed.
type CellError struct {
	Name      string `json:"name" doc:"As its language calls it; or Timeout, Interrupted, KernelDied, KernelUnavailable or ExitStatus"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// Value returns the value of the last expression. It is empty if there is none.
func (c *CellInfo) Value() Result {
	for _, result := range c.Results {
		if result.Main {
			return result
		}
	}
	return Result{}
}

// Images returns each PNG among the results.
func (c *CellInfo) Images() (images [][]byte) {
	for _, result := range c.Results {
		if result.PNG != nil {
			images = append(images, result.PNG)
		}
	}
	return images
}

// CellOutput has one of its fields.
type CellOutput struct {
	Stdout, Stderr string
	Result         *Result
}

// Cell is a handle on a cell.
type Cell struct {
	// CellInfo is as it was when the handle was made.
	CellInfo

	client *Client
	path   string
}

// Code runs a cell to its end. One that fails is a result, not an error.
func (s *Sandbox) Code(ctx context.Context, req CodeRequest) (*CellInfo, error) {
	if err := checkText([]string{req.Code}, req.Env); err != nil {
		return nil, err
	}
	return fetch[CellInfo](ctx, s.client, s.post("/code", req))
}

// StartCode queues a cell and returns at once.
func (s *Sandbox) StartCode(ctx context.Context, req CodeRequest) (*Cell, error) {
	req.Wait = new(bool)
	info, err := s.Code(ctx, req)
	if err != nil {
		return nil, err
	}
	cell := s.Cell(info.ID)
	cell.CellInfo = *info
	return cell, nil
}

// Cell returns a handle without calling the server.
func (s *Sandbox) Cell(id string) *Cell {
	return &Cell{CellInfo: CellInfo{ID: id}, client: s.client, path: s.path + "/code" + segment(id)}
}

// Wait returns the cell when it has ended, with all its outputs.
func (c *Cell) Wait(ctx context.Context) (*CellInfo, error) {
	return fetch[CellInfo](ctx, c.client, request{method: http.MethodGet, path: c.path, query: params("wait", "true")})
}

// Follow calls fn with each output as it comes, and returns the cell, without them, when it has ended.
func (c *Cell) Follow(ctx context.Context, fn func(CellOutput) error) (*CellInfo, error) {
	var ended CellInfo
	err := c.client.follow(ctx, c.path+"/events", nil, func(name string, data []byte) (bool, error) {
		var out CellOutput
		var chunk OutputChunk
		var err error
		switch name {
		case "end":
			return true, json.Unmarshal(data, &ended)
		case "result":
			err = json.Unmarshal(data, &out.Result)
		case "stdout":
			err = json.Unmarshal(data, &chunk)
			out.Stdout = chunk.Data
		case "stderr":
			err = json.Unmarshal(data, &chunk)
			out.Stderr = chunk.Data
		default:
			return false, nil
		}
		if err != nil {
			return false, err
		}
		return false, fn(out)
	})
	if err != nil {
		return nil, err
	}
	return &ended, nil
}

// Interrupt stops the cell as Ctrl-C would, and returns when it has ended.
func (c *Cell) Interrupt(ctx context.Context) (*CellInfo, error) {
	return fetch[CellInfo](ctx, c.client, request{method: http.MethodPost, path: c.path + "/interrupt", idempotent: true})
}

// ContextRequest describes a context. Every field is optional.
type ContextRequest struct {
	Name     string            `json:"name,omitempty" doc:"Works wherever its ID does. If a context has the name, that one is returned."`
	Language string            `json:"language,omitempty" doc:"As for a cell"`
	User     string            `json:"user,omitempty"`
	Cwd      string            `json:"cwd,omitempty"`
	Env      map[string]string `json:"env,omitempty" doc:"Laid over the sandbox's"`
}

// ContextInfo describes a context: an interpreter that keeps its state between cells.
type ContextInfo struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Language  string    `json:"language"`
	State     string    `json:"state" enum:"idle,busy,stopped" doc:"One whose kernel has died is stopped until its next cell"`
	User      string    `json:"user"`
	Cwd       string    `json:"cwd" doc:"Where its kernel starts"`
	PID       int       `json:"pid,omitempty"`
	Cells     int64     `json:"cells" doc:"How many its present kernel has run"`
	CreatedAt time.Time `json:"created_at"`
}

// CreateContext returns when the new context's kernel is ready.
func (s *Sandbox) CreateContext(ctx context.Context, req ContextRequest) (*ContextInfo, error) {
	if err := checkText(nil, req.Env); err != nil {
		return nil, err
	}
	return fetch[ContextInfo](ctx, s.client, s.post("/contexts", req))
}

// ListContexts returns the sandbox's contexts, oldest first.
func (s *Sandbox) ListContexts(ctx context.Context) ([]ContextInfo, error) {
	return list[ContextInfo](ctx, s.client, s.path+"/contexts", params())
}

// RestartContext ends a context's cells and processes, and gives it a new kernel.
func (s *Sandbox) RestartContext(ctx context.Context, ref string) (*ContextInfo, error) {
	return fetch[ContextInfo](ctx, s.client, s.post("/contexts"+segment(ref)+"/restart", nil))
}

// DeleteContext ends a context's cells and processes.
func (s *Sandbox) DeleteContext(ctx context.Context, ref string) error {
	return s.client.call(ctx, request{method: http.MethodDelete, path: s.path + "/contexts" + segment(ref)}, nil)
}
