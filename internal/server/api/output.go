package api

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// offset is an optional position in a stream.
type offset struct{ value *int64 }

func (o *offset) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 63)
	if err != nil {
		return fmt.Errorf("%.40q is not a count of bytes", text)
	}
	o.value = new(int64(n))
	return nil
}

func (offset) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Format: "int64"}
}

type (
	outputInput struct {
		InCommand

		Stream string `query:"stream" enum:"stdout,stderr" default:"stdout"`
		Offset offset `query:"offset" doc:"The default is the oldest byte that is kept. The Paddock-Offset header of the reply says where it starts."`
		Epoch  int64  `query:"epoch" minimum:"0" doc:"The Paddock-Epoch header of the reply that the offset comes from. It is refused if the sandbox has gone back to a snapshot since."`
		Follow bool   `query:"follow" default:"true" doc:"Go on until the command ends. A reply that could not is cut off, never closed cleanly."`
	}
	eventsInput struct {
		InCommand

		StdoutOffset offset `query:"stdout_offset" doc:"The default is the oldest byte that is kept"`
		StderrOffset offset `query:"stderr_offset"`
		Follow       bool   `query:"follow" default:"true" doc:"Go on until the command ends"`
		Encoding     string `query:"encoding" enum:"text,base64" default:"text" doc:"Text is never split inside a character"`
		LastEventID  string `header:"Last-Event-ID" doc:"Resumes after that event, in place of the offsets"`
	}
)

var streamNames = map[guestpb.Stream]string{guestpb.Stream_STREAM_STDOUT: "stdout", guestpb.Stream_STREAM_STDERR: "stderr"}

func (s *server) outputRoutes() {
	handleStream(s, operation("GET "+commandPath+"/output", "read-output", "Read one stream of a command as bytes, from an offset"), bytesType, s.readOutput)

	events := operation("GET "+commandPath+"/events", "follow-command", "Follow both streams of a command, and its end")
	events.Description = "Events: `start`; `stdout` and `stderr`, each `{data}`; and last `exit` with the command, " +
		"or `end` if it still runs and `follow` is false, or `error` with a problem."
	handleStream(s, events, eventsType, s.followCommand)

	terminal := operation("GET "+commandPath+"/terminal", "attach-terminal", "Attach to a command's terminal over WebSocket")
	terminal.Description = "Binary messages are input and output. The client may send the text `{\"type\":\"resize\",\"cols\",\"rows\"}`. " +
		"The server sends `{\"type\":\"start\",\"offset\",\"epoch\"}` first, and `{\"type\":\"exit\",\"command\"}` or `{\"type\":\"error\",\"error\"}` last."
	terminal.DefaultStatus = http.StatusSwitchingProtocols
	terminal.Responses = map[string]*huma.Response{"101": {Description: "A WebSocket"}}
	handleStream(s, terminal, bytesType, s.attachTerminal)
}

func (s *server) readOutput(w http.ResponseWriter, r *http.Request, in *outputInput) error {
	req := &guestpb.OutputRequest{Id: in.Command, Follow: in.Follow, Only: guestpb.Stream_STREAM_STDOUT, StdoutOffset: in.Offset.value}
	if in.Stream == "stderr" {
		req.Only = guestpb.Stream_STREAM_STDERR
		req.StdoutOffset = nil
		req.StderrOffset = in.Offset.value
	}
	begun := false
	err := s.Commands.Output(r.Context(), in.target(r.Context()), req, &in.Epoch, func(event *guestpb.OutputEvent) error {
		if !begun {
			begun = true
			w.Header().Set("Paddock-Epoch", strconv.FormatInt(in.Epoch, 10))
			w.Header().Set("Paddock-Offset", strconv.FormatInt(max(event.GetStdoutOffset(), event.GetStderrOffset()), 10))
		}
		if _, err := w.Write(event.GetData()); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	})
	if begun {
		middleware.AbortOn(err)
	}
	return err
}

func (s *server) followCommand(w http.ResponseWriter, r *http.Request, in *eventsInput) error {
	req := &guestpb.OutputRequest{Id: in.Command, Follow: in.Follow, StdoutOffset: in.StdoutOffset.value, StderrOffset: in.StderrOffset.value}
	var epoch int64
	if in.LastEventID != "" {
		req.StdoutOffset = new(int64)
		req.StderrOffset = new(int64)
		if n, _ := fmt.Sscanf(in.LastEventID, "%d:%d:%d", req.StdoutOffset, req.StderrOffset, &epoch); n < 2 {
			return errEventID()
		}
	}
	return serveEvents(w, r, func(events *eventStream) error {
		out := &outputEvents{events: events, encoding: in.Encoding, epoch: epoch, held: map[string][]byte{}}
		if err := s.Commands.Output(r.Context(), in.target(r.Context()), req, &out.epoch, out.send); err != nil || out.ended {
			return err
		}
		return events.send("end", "", struct{}{})
	})
}

func errEventID() error {
	return errdefs.New(errdefs.Invalid, "Last-Event-ID is not the ID of an event of this stream").WithHint("pass it as it came")
}

// outputEvents turns a command's output into events.
type outputEvents struct {
	events   *eventStream
	encoding string
	epoch    int64
	// held has, for each stream, the start of a character whose end is yet to come.
	held         map[string][]byte
	begun, ended bool
}

func (o *outputEvents) send(event *guestpb.OutputEvent) error {
	switch name := streamNames[event.GetStream()]; {
	case !o.begun:
		o.begun = true
		return o.events.send("start", o.id(event), struct{}{})
	case name != "":
		return o.chunk(event, name, event.GetData(), true)
	case event.GetEnded() == nil:
		return nil
	}
	for _, name := range []string{"stdout", "stderr"} {
		if err := o.chunk(event, name, nil, false); err != nil {
			return err
		}
	}
	o.ended = true
	return o.events.send("exit", o.id(event), commandInfo(event.GetEnded()))
}

func (o *outputEvents) chunk(event *guestpb.OutputEvent, name string, data []byte, more bool) error {
	if len(o.held[name]) > 0 {
		data = slices.Concat(o.held[name], data)
	}
	text, held := encode(o.encoding, data, more)
	o.held[name] = slices.Clone(held)
	if text == "" {
		return nil
	}
	return o.events.send(name, o.id(event), paddock.OutputChunk{Data: text})
}

// id is the cursor after what the client has been sent.
func (o *outputEvents) id(event *guestpb.OutputEvent) string {
	return fmt.Sprintf("%d:%d:%d", event.GetStdoutOffset()-int64(len(o.held["stdout"])), event.GetStderrOffset()-int64(len(o.held["stderr"])), o.epoch)
}
