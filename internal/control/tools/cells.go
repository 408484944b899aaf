package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

type runCodeArgs struct {
	Code     string `json:"code" doc:"The code."`
	Language string `json:"language,omitempty" enum:"python,javascript,typescript,sql,bash" doc:"The default is python. Each has its own state, and all share the files."`
	Timeout  int64  `json:"timeout,omitempty" max:"3600" doc:"Seconds after which it is interrupted, up to 3600. The default is 50."`
	where
}

func (c *call) runCode(ctx context.Context, args runCodeArgs) error {
	timeout := seconds(cmp.Or(args.Timeout, defaultTimeout))
	req := &guestpb.CellRequest{Context: &guestpb.ContextRequest{Language: args.Language}, Code: args.Code, Timeout: durationpb.New(timeout)}
	// As for a command, the start is never cut short.
	if _, err := c.Cells.Run(context.WithoutCancel(ctx), c.target(), req, false); err != nil {
		return err
	}
	res, err := await(ctx, c, timeout, c.cellEnd(req.GetId()), func(ctx context.Context) error {
		_, err := c.Cells.Interrupt(ctx, c.target(), req.GetId())
		return err
	})
	if err != nil {
		return err
	}
	c.result.IsError = res.GetCell().GetError() != nil
	return c.showCell(req.GetId(), res)
}

func (c *call) cellEnd(id string) func(context.Context) (*guestpb.CellResponse, error) {
	return func(ctx context.Context) (*guestpb.CellResponse, error) {
		return c.Cells.Get(ctx, c.target(), id, true)
	}
}

func (c *call) readCell(ctx context.Context, args readOutputArgs) error {
	if err := awaitAWhile(ctx, seconds(args.Wait), c.cellEnd(args.ID)); err != nil {
		return err
	}
	res, err := c.Cells.Get(ctx, c.target(), args.ID, false)
	if err != nil {
		return err
	} else if !args.paged() {
		return c.showCell(args.ID, res)
	}
	text, err := streamOf(c.naming(args.ID), transcribe(res).Bytes()).page(args.Offset)
	c.say("%s", text)
	return err
}

func (c *call) showCell(id string, res *guestpb.CellResponse) error {
	t := transcribe(res)
	cell := res.GetCell()
	text, err := streamOf(c.naming(id), t.Bytes()).excerpt(maxShown)
	c.say("%s", cmp.Or(text, "[No output.]"))
	c.tell(cell.GetNotice())
	if cell.GetTruncated() {
		c.say("[It gave more than is kept, so the last of it is missing. Write large output to a file.]")
	}
	switch {
	case cell.GetEndedAt() == nil:
		c.say("[Running. Wait for it with read_output(%s).]", c.naming(id))
	case cell.GetTimedOut():
		c.say("[Give a longer timeout, or use run_command in the background.]")
	}
	c.result.Content = append(c.result.Content, t.images...)
	return err
}

// transcript is all that a cell gave, in order.
type transcript struct {
	bytes.Buffer
	album
}

func transcribe(res *guestpb.CellResponse) *transcript {
	t := &transcript{}
	for _, out := range res.GetOutputs() {
		t.WriteString(out.GetStdout() + out.GetStderr())
		if out.GetResult() != nil {
			t.line(t.render(out.GetResult()))
		}
	}
	if e := res.GetCell().GetError(); e != nil {
		t.line(e.GetTraceback())
		if first, _, _ := strings.Cut(e.GetMessage(), "\n"); e.GetTraceback() == "" || !strings.Contains(e.GetTraceback(), first) {
			t.line(e.GetName() + ": " + e.GetMessage())
		}
	}
	return t
}

func (t *transcript) line(text string) {
	if text == "" {
		return
	} else if t.Len() > 0 && !bytes.HasSuffix(t.Bytes(), []byte("\n")) {
		t.WriteByte('\n')
	}
	t.WriteString(strings.TrimSuffix(text, "\n") + "\n")
}

// render picks the form of a result that a model reads best.
func (t *transcript) render(result []byte) string {
	var forms struct {
		Text     string          `json:"text/plain"`
		Markdown string          `json:"text/markdown"`
		LaTeX    string          `json:"text/latex"`
		HTML     string          `json:"text/html"`
		SVG      string          `json:"image/svg+xml"`
		PNG      []byte          `json:"image/png"`
		JPEG     []byte          `json:"image/jpeg"`
		JSON     json.RawMessage `json:"application/json"`
		Table    *table          `json:"application/vnd.paddock.table+json"`
	}
	_ = json.Unmarshal(result, &forms) // a form that is not what it says is left out
	if forms.PNG == nil {
		forms.PNG = forms.JPEG
	}
	switch {
	case forms.PNG != nil:
		about, err := t.add(forms.PNG)
		if err != nil {
			return fmt.Sprintf("[An image is left out. %v]", err)
		}
		return fmt.Sprintf("[Image %d: %s.]", len(t.images), about)
	case forms.Table != nil && len(forms.Table.Columns) > 0:
		return forms.Table.String()
	case strings.HasPrefix(forms.Text, "<IPython."): // the name of a wrapper, and not its content
		return cmp.Or(forms.Markdown, forms.LaTeX, forms.HTML, forms.SVG, string(forms.JSON), forms.Text)
	}
	return cmp.Or(forms.Markdown, forms.Text, forms.HTML, forms.SVG, string(forms.JSON))
}
