package e2b

import (
	"cmp"
	"context"
	"encoding/json"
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

type (
	executeRequest struct {
		Code     string            `json:"code"`
		Context  string            `json:"context_id"`
		Language string            `json:"language"`
		Env      map[string]string `json:"env_vars"`
	}
	contextRequest struct {
		Language string `json:"language"`
		Cwd      string `json:"cwd"`
	}
	codeContext struct {
		ID string `json:"id"`
		contextRequest
	}
	// output is one line of an execution.
	output map[string]any
)

// firstLanguages have a context from the start, as far as a client can tell.
var firstLanguages = []string{"python", "javascript"}

// swapKernel translates either way the one language whose Jupyter kernel has another name.
func swapKernel(name string) string {
	return cmp.Or(map[string]string{"r": "ir", "ir": "r"}[name], name)
}

func refusePlainly(w http.ResponseWriter, r *http.Request, err error) {
	f := middleware.Explain(r.Context(), err)
	http.Error(w, guestText(f), guestStatus(f))
}

func (s *server) interpreterRoutes() {
	s.interpreter.Handle(handle("POST /execute", written, refusePlainly, s.execute))
	s.interpreter.Handle(handle("POST /contexts", http.StatusOK, refusePlainly, s.openContext))
	s.interpreter.Handle(handle("GET /contexts", http.StatusOK, refusePlainly, s.listContexts))
	s.interpreter.Handle(handle("POST /contexts/{context}/restart", http.StatusOK, refusePlainly, func(c *call, _ *none) (any, error) {
		_, err := s.Cells.RestartContext(c.Context(), guestOf(c.Context()).Target, c.PathValue("context"))
		return nil, unlessUnstarted(c, err)
	}))
	s.interpreter.Handle(handle("DELETE /contexts/{context}", http.StatusOK, refusePlainly, func(c *call, _ *none) (any, error) {
		return nil, unlessUnstarted(c, s.Cells.DeleteContext(c.Context(), guestOf(c.Context()).Target, c.PathValue("context")))
	}))
}

// unlessUnstarted overlooks that a language's own context has not been needed yet.
func unlessUnstarted(c *call, err error) error {
	if errdefs.Is(err, errdefs.ContextNotFound) && slices.Contains(firstLanguages, c.PathValue("context")) {
		return nil
	}
	return err
}

func contextOf(c *guestpb.Context) codeContext {
	return codeContext{c.GetId(), contextRequest{Language: swapKernel(c.GetLanguage()), Cwd: c.GetCwd()}}
}

func (s *server) openContext(c *call, in *contextRequest) (any, error) {
	t := guestOf(c.Context()).Target
	req := &guestpb.ContextRequest{Language: swapKernel(in.Language), Cwd: in.Cwd}
	opened, err := s.Cells.OpenContext(c.Context(), t, req)
	// E2B's kernels run as root, so a program may ask for a folder that only root can enter.
	if errdefs.Is(err, errdefs.Invalid) && strings.HasSuffix(errdefs.From(err).Message, "permission denied") {
		req.User = "root"
		opened, err = s.Cells.OpenContext(c.Context(), t, req)
	}
	return contextOf(opened), err
}

func (s *server) listContexts(c *call, _ *none) (any, error) {
	g := guestOf(c.Context())
	open, err := s.Cells.Contexts(c.Context(), g.Target)
	if err != nil {
		return nil, err
	}
	cwd, err := s.Files.Stat(c.Context(), g.Target, g.file(""))
	var all []codeContext
	for _, language := range firstLanguages {
		if !slices.ContainsFunc(open, func(c *guestpb.Context) bool { return c.GetName() == language }) {
			all = append(all, codeContext{language, contextRequest{Language: language, Cwd: string(cwd.GetPath())}})
		}
	}
	return append(all, each(open, contextOf)...), err
}

func (s *server) execute(c *call, in *executeRequest) (any, error) {
	ctx := c.Context()
	t := guestOf(c.Context()).Target
	if in.Context != "" && in.Language != "" {
		return nil, errdefs.New(errdefs.Invalid, "there is both a context and a language").WithHint("give one of them")
	} else if in.Context != "" && !ids.Valid(in.Context) && !sandbox.IsLanguage(in.Context) { // a name would make one
		return nil, errdefs.New(errdefs.ContextNotFound, "the sandbox has no context %.80q", in.Context)
	}
	req := &guestpb.CellRequest{Code: in.Code, Env: in.Env, Context: &guestpb.ContextRequest{Name: in.Context, Language: swapKernel(in.Language)}}
	// As in E2B, a client that goes away takes its cell with it. That is how its timeout works.
	ended := false
	defer func() {
		if !ended && ctx.Err() != nil {
			_, _ = s.Cells.Interrupt(context.WithoutCancel(ctx), t, req.GetId())
		}
	}()
	if _, err := s.Cells.Run(ctx, t, req, false); err != nil {
		return nil, err
	}
	c.w.Header().Set("Content-Type", "application/x-ndjson")
	encoder := json.NewEncoder(c.w)
	control := http.NewResponseController(c.w)
	out := &stream[output]{write: func(o output) error { return cmp.Or(encoder.Encode(o), control.Flush()) }, idle: output{"type": "keepalive"}, interval: 5 * time.Second}
	counted := false
	err := out.send(out.idle)
	if err == nil {
		err = s.Cells.Follow(ctx, t, req.GetId(), 0, new(int64), func(res *guestpb.CellResponse) (err error) {
			lines := each(res.GetOutputs(), outputOf)
			if count := res.GetCell().GetCount(); count > 0 && !counted {
				counted = true
				lines = slices.Insert(lines, 0, output{"type": "number_of_executions", "execution_count": count})
			}
			ended = res.GetCell().GetEndedAt() != nil
			if ended {
				lines = append(lines, endOf(res.GetCell())...)
			}
			for i := 0; i < len(lines) && err == nil; i++ {
				err = out.send(lines[i])
			}
			return err
		})
	}
	// A client takes a stream that is closed cleanly for a whole one.
	middleware.AbortOn(out.end(err))
	return nil, nil //nolint:nilnil // it has been written
}

func printed(stream, text string) output {
	return output{"type": stream, "text": text, "timestamp": time.Now().UnixNano()}
}

func outputOf(o *guestpb.CellOutput) output {
	switch {
	case o.GetResult() != nil:
		return resultOf(o)
	case o.GetStderr() != "":
		return printed("stderr", o.GetStderr())
	}
	return printed("stdout", o.GetStdout())
}

func endOf(cell *guestpb.Cell) (lines []output) {
	if notice := cell.GetNotice(); notice != "" {
		lines = append(lines, printed("stderr", "paddock: "+notice+"\n"))
	}
	if cell.GetTruncated() {
		lines = append(lines, printed("stderr", "paddock: the output passed its limit, and the rest is left out\n"))
	}
	if e := cell.GetError(); e != nil {
		lines = append(lines, output{"type": "error", "name": e.GetName(), "value": e.GetMessage(), "traceback": e.GetTraceback()})
	}
	return append(lines, output{"type": "end_of_execution"})
}
