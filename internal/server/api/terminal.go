package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type terminalInput struct {
	InCommand

	Offset offset `query:"offset" doc:"Where the output starts. The default is the oldest byte that is kept."`
	Epoch  int64  `query:"epoch" minimum:"0" doc:"That of the start message which the offset comes from"`
}

// terminalMessage is a text message, in either direction.
type terminalMessage struct {
	Type string `json:"type"`
	paddock.TerminalSize

	Offset  *int64               `json:"offset,omitempty"`
	Epoch   int64                `json:"epoch,omitempty"`
	Command *paddock.CommandInfo `json:"command,omitempty"`
	Error   *problem             `json:"error,omitempty"`
}

func (s *server) attachTerminal(w http.ResponseWriter, r *http.Request, in *terminalInput) error {
	if r.Header.Get("Sec-WebSocket-Key") == "" {
		return errdefs.New(errdefs.Invalid, "this route is a WebSocket").WithHint("use a WebSocket client, or the command's events and stdin")
	}
	// The socket has a context of its own, so that it can still say why the call ended.
	socketCtx, closeSocket := context.WithCancel(context.WithoutCancel(r.Context()))
	defer closeSocket()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)

	var socket *websocket.Conn
	// The guard has held a session to its origin, which behind a proxy may not be the request's host.
	options := &websocket.AcceptOptions{Subprotocols: []string{socketProtocol}, InsecureSkipVerify: caller(ctx).Session != ""}
	accepted := false
	req := &guestpb.OutputRequest{Id: in.Command, Follow: true, StdoutOffset: in.Offset.value}
	err := s.Commands.Output(ctx, in.target(ctx), req, &in.Epoch, func(event *guestpb.OutputEvent) (err error) {
		switch {
		case !accepted:
			accepted = true
			if socket, err = websocket.Accept(w, r, options); err != nil {
				return err
			}
			socket.SetReadLimit(commands.MaxInput)
			go func() { cancel(s.relayInput(ctx, socketCtx, socket, in)) }()
			return wsjson.Write(ctx, socket, terminalMessage{Type: "start", Offset: new(event.GetStdoutOffset()), Epoch: in.Epoch})
		case event.GetEnded() != nil:
			return wsjson.Write(ctx, socket, terminalMessage{Type: "exit", Command: new(commandInfo(event.GetEnded()))})
		}
		return socket.Write(ctx, websocket.MessageBinary, event.GetData())
	})
	switch {
	case !accepted:
		return err
	case socket == nil: // Accept has answered
	case err == nil:
		_ = socket.Close(websocket.StatusNormalClosure, "")
	default:
		p := problemOf(ctx, err)
		limited, cancel := context.WithTimeout(socketCtx, keepAlive)
		defer cancel()
		_ = wsjson.Write(limited, socket, terminalMessage{Type: "error", Error: p})
		_ = socket.Close(websocket.StatusInternalError, p.Code)
	}
	return nil
}

func (s *server) relayInput(ctx, socketCtx context.Context, socket *websocket.Conn, in *terminalInput) error {
	for {
		kind, data, err := socket.Read(socketCtx)
		if err != nil {
			return err
		}
		var message terminalMessage
		switch {
		case kind == websocket.MessageBinary:
			err = s.Commands.Input(ctx, in.target(ctx), &guestpb.InputRequest{Id: in.Command, Data: data})
		case json.Unmarshal(data, &message) == nil && message.Type == "resize":
			err = s.Commands.Resize(ctx, in.target(ctx), &guestpb.ResizeRequest{Id: in.Command, Size: terminalSize(&message.TerminalSize)})
		default:
			err = errdefs.New(errdefs.Invalid, "a text message is not a resize").WithHint("send input as binary messages")
		}
		// A key pressed as the command ends must not cut off its last output.
		if err != nil && !errdefs.Is(err, errdefs.CommandEnded) {
			return err
		}
	}
}
