package paddock

import (
	"context"
	"time"
)

// CodeRequest describes a cell: a piece of code to run in an interpreter that keeps its variables.
type CodeRequest struct {
	Code     string            `json:"code"`
	Language string            `json:"language,omitempty" doc:"python, javascript, typescript, sql, bash, or the name of an installed Jupyter kernel. The default is the context's language, or else python."`
	Context  string            `json:"context,omitempty" doc:"The ID or name of the context to run in. A new name creates a context. The default is the context named after the language."`
	Env      map[string]string `json:"env,omitempty" doc:"Environment variables for this cell only"`
	Timeout  Duration          `json:"timeout,omitempty" doc:"How long the cell may run before it is interrupted. By default there is no limit."`
	Wait     *bool             `json:"wait,omitempty" doc:"Whether to wait for the cell to end before responding. The default is true."`
}

// CellInfo describes a cell and its outputs.
type CellInfo struct {
	ID        string     `json:"id"`
	Context   string     `json:"context"`
	Language  string     `json:"language"`
	State     string     `json:"state" enum:"queued,running,ended"`
	Count     int64      `json:"count" doc:"The cell's position among the cells that its kernel has run"`
	Stdout    string     `json:"stdout"`
	Stderr    string     `json:"stderr"`
	Results   []Result   `json:"results" nullable:"false"`
	Error     *CellError `json:"error" doc:"Why the cell failed, or null if it has not"`
	ExitCode  *int       `json:"exit_code,omitempty" doc:"The exit code of a bash cell's last command"`
	TimedOut  bool       `json:"timed_out"`
	Truncated bool       `json:"truncated" doc:"Whether output was dropped because the cell printed more than 8 MiB or produced more than 24 MiB of results"`
	Restarted bool       `json:"restarted" doc:"Whether the context lost its variables just before this cell or while it ran"`
	Notice    string     `json:"notice,omitempty" doc:"An explanation of anything that the error does not cover"`
	StartedAt *time.Time `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
}

// CellError describes why a cell failed.
type CellError struct {
	Name      string `json:"name" doc:"The error's name in the cell's language, or one of Timeout, Interrupted, KernelDied, KernelUnavailable and ExitStatus"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// Value returns the value of the cell's last expression, or a zero Result if there is none.
func (c *CellInfo) Value() Result {
	for _, result := range c.Results {
		if result.Main {
			return result
		}
	}
	return Result{}
}

// Images returns the PNG images among the cell's results.
func (c *CellInfo) Images() (images [][]byte) {
	for _, result := range c.Results {
		if result.PNG != nil {
			images = append(images, result.PNG)
		}
	}
	return images
}

// CellOutput is one output of a running cell. Exactly one of its fields is set.
type CellOutput struct {
	Stdout, Stderr string
	Result         *Result
}

// Cell is a handle to a cell.
type Cell struct {
	// CellInfo is the state of the cell when the handle was created.
	CellInfo

	client *Client
	path   string
}

// Code runs a cell and waits for it to end. A cell that fails is reported in [CellInfo.Error], not as an error.
func (s *Sandbox) Code(ctx context.Context, req CodeRequest) (*CellInfo, error) {
	if err := checkUTF8([]string{req.Code}, req.Env); err != nil {
		return nil, err
	}
	return fetch[CellInfo](ctx, s.client, post(s.path+"/code", req))
}

// StartCode queues a cell and returns without waiting for it.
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

// Cell returns a handle to the cell with the given ID. It does not contact the server.
func (s *Sandbox) Cell(id string) *Cell {
	return &Cell{CellInfo: CellInfo{ID: id}, client: s.client, path: s.path + "/code" + segment(id)}
}

// Wait waits for the cell to end, and returns it with all its outputs.
func (c *Cell) Wait(ctx context.Context) (*CellInfo, error) {
	return fetch[CellInfo](ctx, c.client, get(c.path).withQuery(params("wait", "true")))
}

// Follow calls fn with each output as the cell produces it. When the cell ends, Follow returns it without its outputs.
func (c *Cell) Follow(ctx context.Context, fn func(CellOutput) error) (*CellInfo, error) {
	var ended CellInfo
	err := c.client.follow(ctx, c.path+"/events", nil, func(e event) (bool, error) {
		switch e.name {
		case "end":
			return true, e.decode(&ended)
		case "result":
			return false, deliver(e, func(result *Result) error { return fn(CellOutput{Result: result}) })
		case "stdout":
			return false, deliver(e, func(chunk OutputChunk) error { return fn(CellOutput{Stdout: chunk.Data}) })
		case "stderr":
			return false, deliver(e, func(chunk OutputChunk) error { return fn(CellOutput{Stderr: chunk.Data}) })
		}
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	return &ended, nil
}

// Interrupt stops the cell as Ctrl-C would, and waits for it to end.
func (c *Cell) Interrupt(ctx context.Context) (*CellInfo, error) {
	return fetch[CellInfo](ctx, c.client, post(c.path+"/interrupt", nil).withoutKey())
}

// ContextRequest describes a new context. Every field is optional.
type ContextRequest struct {
	Name     string            `json:"name,omitempty" doc:"A name that works wherever the context's ID does. If a context already has the name, that context is returned."`
	Language string            `json:"language,omitempty" doc:"python (the default), javascript, typescript, sql, bash, or the name of an installed Jupyter kernel"`
	User     string            `json:"user,omitempty"`
	Cwd      string            `json:"cwd,omitempty"`
	Env      map[string]string `json:"env,omitempty" doc:"Environment variables that are added to the sandbox's, and override them"`
}

// ContextInfo describes a context: an interpreter that keeps its variables between cells.
type ContextInfo struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Language  string    `json:"language"`
	State     string    `json:"state" enum:"idle,busy,stopped" doc:"idle, busy or stopped. A context whose kernel has died is stopped until its next cell."`
	User      string    `json:"user"`
	Cwd       string    `json:"cwd" doc:"The directory in which the context's kernel starts"`
	PID       int       `json:"pid,omitempty"`
	Cells     int64     `json:"cells" doc:"How many cells the current kernel has run"`
	CreatedAt time.Time `json:"created_at"`
}

// CreateContext creates a context and waits until its kernel is ready.
func (s *Sandbox) CreateContext(ctx context.Context, req ContextRequest) (*ContextInfo, error) {
	if err := checkUTF8(nil, req.Env); err != nil {
		return nil, err
	}
	return fetch[ContextInfo](ctx, s.client, post(s.path+"/contexts", req))
}

// ListContexts returns the sandbox's contexts, oldest first.
func (s *Sandbox) ListContexts(ctx context.Context) ([]ContextInfo, error) {
	return list[ContextInfo](ctx, s.client, s.path+"/contexts", params())
}

// RestartContext stops a context's cells and processes, and starts a new kernel for it.
func (s *Sandbox) RestartContext(ctx context.Context, ref string) (*ContextInfo, error) {
	return fetch[ContextInfo](ctx, s.client, post(s.path+"/contexts"+segment(ref)+"/restart", nil))
}

// DeleteContext deletes a context, and stops its cells and processes.
func (s *Sandbox) DeleteContext(ctx context.Context, ref string) error {
	return s.client.call(ctx, remove(s.path+"/contexts"+segment(ref)), nil)
}
