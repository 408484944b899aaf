package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const cellPath, contextPath = sandboxPath + "/code/{cell}", sandboxPath + "/contexts/{context}"

type (
	codeInput struct {
		InSandbox

		Body paddock.CodeRequest
	}
	// InCell is the path of a call about one cell.
	InCell struct {
		InSandbox

		Cell string `path:"cell" maxLength:"64" pattern:"^[ -~]*$"`
	}
	getCellInput struct {
		InCell

		Wait bool `query:"wait" doc:"Reply when the cell has ended"`
	}
	followCellInput struct {
		InCell

		LastEventID string `header:"Last-Event-ID" doc:"Resumes after that event"`
	}
	openContextInput struct {
		InSandbox

		Body *paddock.ContextRequest
	}
	contextInput struct {
		InSandbox

		Context string `path:"context" maxLength:"64" pattern:"^[ -~]*$" doc:"An ID or name"`
	}
)

func (s *server) codeRoutes() {
	handle(s, operation("POST "+sandboxPath+"/code", "run-code", "Run a cell in a context that keeps its state"),
		func(ctx context.Context, in *codeInput) (*reply[paddock.CellInfo], error) {
			req := in.Body
			return answer(cellResult)(s.Cells.Run(ctx, in.target(ctx), &guestpb.CellRequest{
				Context: &guestpb.ContextRequest{Name: req.Context, Language: req.Language},
				Code:    req.Code, Env: req.Env, Timeout: durationpb.New(time.Duration(req.Timeout)),
			}, req.Wait == nil || *req.Wait))
		})
	handle(s, operation("GET "+cellPath, "get-cell", "Show a cell, or wait for its end"),
		func(ctx context.Context, in *getCellInput) (*reply[paddock.CellInfo], error) {
			return answer(cellResult)(s.Cells.Get(ctx, in.target(ctx), in.Cell, in.Wait))
		})
	handle(s, operation("POST "+cellPath+"/interrupt", "interrupt-cell", "Interrupt a cell, and wait for its end"),
		func(ctx context.Context, in *InCell) (*reply[paddock.CellInfo], error) {
			return answer(cellInfo)(s.Cells.Interrupt(ctx, in.target(ctx), in.Cell))
		})
	events := operation("GET "+cellPath+"/events", "follow-cell", "Follow a cell's outputs, and its end")
	events.Description = "Events: `start`; `stdout` and `stderr`, each `{data}`; `result`; and last `end` with the cell, or `error` with a problem."
	handleStream(s, events, eventsType, s.followCell)

	open := operation("POST "+sandboxPath+"/contexts", "create-context", "Create a context, and wait for its kernel")
	open.DefaultStatus = http.StatusCreated
	handle(s, open, func(ctx context.Context, in *openContextInput) (*reply[paddock.ContextInfo], error) {
		req := body(in.Body)
		return answer(contextInfo)(s.Cells.OpenContext(ctx, in.target(ctx), &guestpb.ContextRequest{Name: req.Name, Language: req.Language, User: req.User, Cwd: req.Cwd, Env: req.Env}))
	})
	handle(s, operation("GET "+sandboxPath+"/contexts", "list-contexts", "List a sandbox's contexts"),
		func(ctx context.Context, in *InSandbox) (*reply[paddock.Page[paddock.ContextInfo]], error) {
			return answer(wholeList(contextInfo))(s.Cells.Contexts(ctx, in.target(ctx)))
		})
	handle(s, operation("POST "+contextPath+"/restart", "restart-context", "Give a context a new kernel"),
		func(ctx context.Context, in *contextInput) (*reply[paddock.ContextInfo], error) {
			return answer(contextInfo)(s.Cells.RestartContext(ctx, in.target(ctx), in.Context))
		})
	handle(s, operation("DELETE "+contextPath, "delete-context", "Delete a context, with its processes"),
		func(ctx context.Context, in *contextInput) (*struct{}, error) {
			return nil, s.Cells.DeleteContext(ctx, in.target(ctx), in.Context)
		})
}

func (s *server) followCell(w http.ResponseWriter, r *http.Request, in *followCellInput) error {
	var offset, epoch int64
	if n, _ := fmt.Sscanf(in.LastEventID, "%d:%d", &offset, &epoch); n < 2 && in.LastEventID != "" {
		return errEventID()
	}
	return serveEvents(w, r, func(events *eventStream) error {
		begun := false
		return s.Cells.Follow(r.Context(), in.target(r.Context()), in.Cell, offset, &epoch, func(res *guestpb.CellResponse) (err error) {
			send := func(name string, data any) {
				if err == nil {
					err = events.send(name, fmt.Sprint(offset, ":", epoch), data)
				}
			}
			if !begun {
				begun = true
				send("start", struct{}{})
			}
			for _, out := range res.GetOutputs() {
				offset = out.GetNext()
				switch {
				case out.GetResult() != nil:
					send("result", resultOf(out))
				case out.GetStderr() != "":
					send("stderr", paddock.OutputChunk{Data: out.GetStderr()})
				default:
					send("stdout", paddock.OutputChunk{Data: out.GetStdout()})
				}
			}
			if res.GetCell().GetEndedAt() != nil {
				send("end", cellInfo(res.GetCell()))
			}
			return err
		})
	})
}

func contextInfo(c *guestpb.Context) paddock.ContextInfo {
	info := paddock.ContextInfo{
		ID: rpc.Sanitize(c.GetId()), Name: c.GetName(), Language: c.GetLanguage(), State: "idle", User: c.GetUser(), Cwd: c.GetCwd(),
		PID: int(c.GetPid()), Cells: c.GetCells(), CreatedAt: guestTime(c.GetCreatedAt()),
	}
	if c.GetBusy() {
		info.State = "busy"
	} else if info.PID == 0 {
		info.State = "stopped"
	}
	return info
}

func cellInfo(c *guestpb.Cell) paddock.CellInfo {
	info := paddock.CellInfo{
		ID: rpc.Sanitize(c.GetId()), Context: rpc.Sanitize(c.GetContext()), Language: c.GetLanguage(), State: "queued", Count: c.GetCount(), Results: []paddock.Result{},
		TimedOut: c.GetTimedOut(), Truncated: c.GetTruncated(), Restarted: c.GetRestarted(), Notice: rpc.Sanitize(c.GetNotice()),
	}
	if c.GetStartedAt() != nil {
		info.State = "running"
		info.StartedAt = new(guestTime(c.GetStartedAt()))
	}
	if c.GetEndedAt() != nil {
		info.State = "ended"
		info.EndedAt = new(guestTime(c.GetEndedAt()))
	}
	if e := c.GetError(); e != nil {
		info.Error = &paddock.CellError{Name: e.GetName(), Message: e.GetMessage(), Traceback: e.GetTraceback()}
	}
	if c != nil && c.ExitCode != nil {
		info.ExitCode = new(int(c.GetExitCode() & 0xff))
	}
	return info
}

func cellResult(res *guestpb.CellResponse) paddock.CellInfo {
	info := cellInfo(res.GetCell())
	var stdout, stderr strings.Builder
	for _, out := range res.GetOutputs() {
		stdout.WriteString(out.GetStdout())
		stderr.WriteString(out.GetStderr())
		if out.GetResult() != nil {
			info.Results = append(info.Results, resultOf(out))
		}
	}
	info.Stdout = stdout.String()
	info.Stderr = stderr.String()
	return info
}

// resultOf leaves among the extra forms any that is not what its media type says.
func resultOf(out *guestpb.CellOutput) paddock.Result {
	r := paddock.Result{Main: out.GetMain()}
	_ = json.Unmarshal([]byte(strings.ToValidUTF8(string(out.GetResult()), "\ufffd")), &r.Extra)
	for kind, text := range map[string]*string{"text/plain": &r.Text, "text/html": &r.HTML, "text/markdown": &r.Markdown, "text/latex": &r.LaTeX, "image/svg+xml": &r.SVG} {
		takeForm(r.Extra, kind, text)
	}
	for kind, content := range map[string]*[]byte{"image/png": &r.PNG, "image/jpeg": &r.JPEG, "application/pdf": &r.PDF} {
		takeForm(r.Extra, kind, content)
	}
	takeForm(r.Extra, "application/json", &r.JSON)
	takeForm(r.Extra, "application/vnd.paddock.table+json", &r.Table)
	takeForm(r.Extra, "application/vnd.paddock.chart+json", &r.Charts)
	return r
}

func takeForm[T any](forms map[string]json.RawMessage, kind string, into *T) {
	var form T
	if json.Unmarshal(forms[kind], &form) == nil {
		*into = form
		delete(forms, kind)
	}
}
