package e2b

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const interpreterKeepAlive = 5 * time.Second

type executeRequest struct {
	Code     string            `json:"code"`
	Context  string            `json:"context_id"`
	Language string            `json:"language"`
	Env      map[string]string `json:"env_vars"`
}

type contextRequest struct {
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

type contextInfo struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

// object is a JSON object in an execution's output, where the keys depend on the object's type.
type object map[string]any

// initialContexts exist from the start on E2B, and are named after their languages. Paddock opens them on first use,
// and until then pretends that they exist.
var initialContexts = []string{"python", "javascript"}

// translateLanguage translates a language's name in either direction. Only R differs: its Jupyter kernel is "ir".
func translateLanguage(name string) string {
	switch name {
	case "r":
		return "ir"
	case "ir":
		return "r"
	}
	return name
}

func (s *server) addInterpreterRoutes() {
	add := s.interpreter.Handle
	add(newRoute("POST /execute", writesOwnReply, writeInterpreterError, s.execute))
	add(newRoute("POST /contexts", http.StatusOK, writeInterpreterError, s.createContext))
	add(newRoute("GET /contexts", http.StatusOK, writeInterpreterError, s.listContexts))
	add(newRoute("POST /contexts/{context}/restart", http.StatusOK, writeInterpreterError, s.restartContext))
	add(newRoute("DELETE /contexts/{context}", http.StatusOK, writeInterpreterError, s.deleteContext))
}

func newContextInfo(opened *guestpb.Context) contextInfo {
	return contextInfo{ID: opened.GetId(), Language: translateLanguage(opened.GetLanguage()), Cwd: opened.GetCwd()}
}

func (s *server) createContext(c *call, in *contextRequest) (any, error) {
	target := guestFrom(c.Context()).Target
	req := &guestpb.ContextRequest{Language: translateLanguage(in.Language), Cwd: in.Cwd}
	opened, err := s.Cells.OpenContext(c.Context(), target, req)

	// E2B's kernels run as root, so a program may ask for a directory that only root can enter.
	if errdefs.Is(err, errdefs.Invalid) && strings.HasSuffix(errdefs.From(err).Message, "permission denied") {
		req.User = "root"
		opened, err = s.Cells.OpenContext(c.Context(), target, req)
	}
	if err != nil {
		return nil, err
	}
	return newContextInfo(opened), nil
}

func (s *server) listContexts(c *call, _ *empty) (any, error) {
	g := guestFrom(c.Context())
	open, err := s.Cells.Contexts(c.Context(), g.Target)
	if err != nil {
		return nil, err
	}
	defaultDir, err := s.Files.Stat(c.Context(), g.Target, g.file(""))
	if err != nil {
		return nil, err
	}

	var contexts []contextInfo
	for _, name := range initialContexts {
		isOpen := slices.ContainsFunc(open, func(opened *guestpb.Context) bool { return opened.GetName() == name })
		if !isOpen {
			contexts = append(contexts, contextInfo{ID: name, Language: name, Cwd: string(defaultDir.GetPath())})
		}
	}
	return append(contexts, mapSlice(open, newContextInfo)...), nil
}

func (s *server) restartContext(c *call, _ *empty) (any, error) {
	name := c.PathValue("context")
	_, err := s.Cells.RestartContext(c.Context(), guestFrom(c.Context()).Target, name)
	return nil, ignoreUnopened(name, err)
}

func (s *server) deleteContext(c *call, _ *empty) (any, error) {
	name := c.PathValue("context")
	err := s.Cells.DeleteContext(c.Context(), guestFrom(c.Context()).Target, name)
	return nil, ignoreUnopened(name, err)
}

// ignoreUnopened drops the error that one of the initial contexts gives before its first use.
func ignoreUnopened(name string, err error) error {
	if errdefs.Is(err, errdefs.ContextNotFound) && slices.Contains(initialContexts, name) {
		return nil
	}
	return err
}

func (in *executeRequest) validate() error {
	if in.Context == "" {
		return nil
	}
	if in.Language != "" {
		return errdefs.New(errdefs.Invalid, "the request has both a context and a language").WithHint("give only one")
	}
	// The guest agent would open a new context under any other name, whereas E2B reports an unknown context.
	if !ids.Valid(in.Context) && !sandbox.IsLanguage(in.Context) {
		return errdefs.New(errdefs.ContextNotFound, "the sandbox has no context %.80q", in.Context)
	}
	return nil
}

// execute runs a cell, and streams its output as one JSON object per line.
func (s *server) execute(c *call, in *executeRequest) (any, error) {
	if err := in.validate(); err != nil {
		return nil, err
	}
	ctx := c.Context()
	target := guestFrom(ctx).Target
	req := &guestpb.CellRequest{
		Code:    in.Code,
		Env:     in.Env,
		Context: &guestpb.ContextRequest{Name: in.Context, Language: translateLanguage(in.Language)},
	}

	// As on E2B, the cell is interrupted if the client disconnects. The clients' timeouts rely on that.
	var run execution
	defer func() {
		if !run.ended && ctx.Err() != nil {
			_, _ = s.Cells.Interrupt(context.WithoutCancel(ctx), target, req.GetId())
		}
	}()
	if _, err := s.Cells.Run(ctx, target, req, false); err != nil {
		return nil, err
	}

	// Clients wait for the reply's headers, which the first line sends.
	run.out = newLineStream(c.w)
	err := run.out.send(run.out.keepAlive)
	if err == nil {
		var epoch int64
		err = s.Cells.Follow(ctx, target, req.GetId(), 0, &epoch, run.sendBatch)
	}
	run.out.finish(err)
	// Clients would take a stream that closes cleanly to be complete.
	middleware.AbortIfError(err)
	return nil, nil //nolint:nilnil // the reply has been written
}

func newLineStream(w http.ResponseWriter) *stream[object] {
	w.Header().Set("Content-Type", "application/x-ndjson")
	encoder := json.NewEncoder(w)
	controller := http.NewResponseController(w)

	write := func(line object) error {
		if err := encoder.Encode(line); err != nil {
			return fmt.Errorf("write a line of output: %w", err)
		}
		if err := controller.Flush(); err != nil {
			return fmt.Errorf("flush the output: %w", err)
		}
		return nil
	}
	return &stream[object]{write: write, keepAlive: object{"type": "keepalive"}, interval: interpreterKeepAlive}
}

// execution translates the output of one cell.
type execution struct {
	out       *stream[object]
	sentCount bool
	ended     bool
}

func (e *execution) sendBatch(batch *guestpb.CellResponse) error {
	cell := batch.GetCell()
	var lines []object
	if cell.GetCount() > 0 && !e.sentCount {
		e.sentCount = true
		lines = append(lines, object{"type": "number_of_executions", "execution_count": cell.GetCount()})
	}
	lines = append(lines, mapSlice(batch.GetOutputs(), outputLine)...)
	e.ended = cell.GetEndedAt() != nil
	if e.ended {
		lines = append(lines, finalLines(cell)...)
	}

	for _, line := range lines {
		if err := e.out.send(line); err != nil {
			return err
		}
	}
	return nil
}

func outputLine(output *guestpb.CellOutput) object {
	switch {
	case output.GetResult() != nil:
		return resultLine(output)
	case output.GetStderr() != "":
		return textLine("stderr", output.GetStderr())
	}
	return textLine("stdout", output.GetStdout())
}

func textLine(streamName, text string) object {
	return object{"type": streamName, "text": text, "timestamp": time.Now().UnixNano()}
}

// finalLines describes how a cell ended. E2B has no field for Paddock's notices, so they go to stderr.
func finalLines(cell *guestpb.Cell) []object {
	var lines []object
	if notice := cell.GetNotice(); notice != "" {
		lines = append(lines, textLine("stderr", "paddock: "+notice+"\n"))
	}
	if cell.GetTruncated() {
		lines = append(lines, textLine("stderr", "paddock: the output exceeded its limit, and the rest was dropped\n"))
	}
	if raised := cell.GetError(); raised != nil {
		lines = append(lines, object{
			"type":      "error",
			"name":      raised.GetName(),
			"value":     raised.GetMessage(),
			"traceback": raised.GetTraceback(),
		})
	}
	return append(lines, object{"type": "end_of_execution"})
}
