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
	Code     string `json:"code" doc:"The code to run."`
	Language string `json:"language,omitempty" enum:"python,javascript,typescript,sql,bash" doc:"The default is python. Each language has its own variables, and all share the sandbox's files."`
	Timeout  int64  `json:"timeout,omitempty" max:"3600" doc:"Seconds until the code is interrupted, up to 3600. The default is 50."`
	sandboxArg
}

func (c *call) runCode(ctx context.Context, args runCodeArgs) error {
	timeout := seconds(cmp.Or(args.Timeout, defaultTimeoutSeconds))
	req := &guestpb.CellRequest{
		Context: &guestpb.ContextRequest{Language: args.Language},
		Code:    args.Code,
		Timeout: durationpb.New(timeout),
	}
	// If the start were cancelled halfway, the cell might be left running with nobody to stop it.
	if _, err := c.Cells.Run(context.WithoutCancel(ctx), c.target(), req, false); err != nil {
		return err
	}

	id := req.GetId()
	interrupt := func(ctx context.Context) error {
		_, err := c.Cells.Interrupt(ctx, c.target(), id)
		return err
	}
	res, err := awaitResult(ctx, c, timeout, c.cellWaiter(id), interrupt)
	if err != nil {
		return err
	}
	c.result.IsError = res.GetCell().GetError() != nil
	return c.printCell(id, res)
}

// cellWaiter returns a function that waits for a cell to end.
func (c *call) cellWaiter(id string) func(context.Context) (*guestpb.CellResponse, error) {
	return func(ctx context.Context) (*guestpb.CellResponse, error) {
		return c.Cells.Get(ctx, c.target(), id, true)
	}
}

func (c *call) readCell(ctx context.Context, args readOutputArgs) error {
	if err := waitUpTo(ctx, seconds(args.Wait), c.cellWaiter(args.ID)); err != nil {
		return err
	}
	res, err := c.Cells.Get(ctx, c.target(), args.ID, false)
	if err != nil {
		return err
	}
	if !args.wantsPage() {
		return c.printCell(args.ID, res)
	}

	text, err := memoryStream(c.readOutputRef(args.ID), renderCell(res).text.Bytes()).page(args.Offset)
	if err != nil {
		return err
	}
	c.print(text)
	return nil
}

// printCell prints an excerpt of a cell's output, its status, and its images.
func (c *call) printCell(id string, res *guestpb.CellResponse) error {
	output := renderCell(res)
	text, err := memoryStream(c.readOutputRef(id), output.text.Bytes()).excerpt(maxResultSize)
	if err != nil {
		return err
	}
	c.print(cmp.Or(text, "[No output.]"))

	cell := res.GetCell()
	c.printNotices(cell.GetNotice())
	if cell.GetTruncated() {
		c.print("[The cell produced more output than is kept, so the end is missing. Write large output to a file.]")
	}
	switch {
	case cell.GetEndedAt() == nil:
		c.printf("[Running. Wait for it with read_output(%s).]", c.readOutputRef(id))
	case cell.GetTimedOut():
		c.print("[Give a longer timeout, or use run_command in the background.]")
	}
	c.result.Content = append(c.result.Content, output.images.items...)
	return nil
}

// cellOutput is everything that a cell produced, in order. The text has a placeholder where each image belongs.
type cellOutput struct {
	text   bytes.Buffer
	images imageSet
}

func renderCell(res *guestpb.CellResponse) *cellOutput {
	output := &cellOutput{}
	for _, part := range res.GetOutputs() {
		output.text.WriteString(part.GetStdout() + part.GetStderr())
		if part.GetResult() != nil {
			output.addLine(output.renderResult(part.GetResult()))
		}
	}

	if failure := res.GetCell().GetError(); failure != nil {
		traceback := failure.GetTraceback()
		output.addLine(traceback)
		// Most tracebacks already include the message.
		firstLine, _, _ := strings.Cut(failure.GetMessage(), "\n")
		if traceback == "" || !strings.Contains(traceback, firstLine) {
			output.addLine(failure.GetName() + ": " + failure.GetMessage())
		}
	}
	return output
}

// addLine adds text on a line of its own.
func (o *cellOutput) addLine(text string) {
	if text == "" {
		return
	}
	if o.text.Len() > 0 && !bytes.HasSuffix(o.text.Bytes(), []byte("\n")) {
		o.text.WriteByte('\n')
	}
	o.text.WriteString(strings.TrimSuffix(text, "\n") + "\n")
}

// mimeBundle is one result of a cell, in each of the media types that the kernel offers.
type mimeBundle struct {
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

// renderResult returns a result in the media type that a model reads best.
func (o *cellOutput) renderResult(result []byte) string {
	var bundle mimeBundle
	_ = json.Unmarshal(result, &bundle) // a media type whose value is malformed is left out

	switch {
	case bundle.PNG != nil:
		return o.addImage(bundle.PNG)
	case bundle.JPEG != nil:
		return o.addImage(bundle.JPEG)
	case bundle.Table != nil && len(bundle.Table.Columns) > 0:
		return bundle.Table.markdown()
	case strings.HasPrefix(bundle.Text, "<IPython."):
		// The plain text is only the name of a display object, and not its content.
		return cmp.Or(bundle.Markdown, bundle.LaTeX, bundle.HTML, bundle.SVG, string(bundle.JSON), bundle.Text)
	default:
		return cmp.Or(bundle.Markdown, bundle.Text, bundle.HTML, bundle.SVG, string(bundle.JSON))
	}
}

// addImage returns the image's placeholder.
func (o *cellOutput) addImage(data []byte) string {
	description, err := o.images.add(data)
	if err != nil {
		return fmt.Sprintf("[An image is left out. %v]", err)
	}
	return fmt.Sprintf("[Image %d: %s.]", len(o.images.items), description)
}
