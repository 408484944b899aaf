package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const terminalDescription = "Binary messages carry the terminal's input and output, and text messages carry JSON. " +
	"The client may send `{\"type\":\"resize\",\"cols\",\"rows\"}`. " +
	"The server's first message is `{\"type\":\"start\",\"offset\",\"epoch\"}`, " +
	"and its last is `{\"type\":\"exit\",\"command\"}` or `{\"type\":\"error\",\"error\"}`."

const (
	// terminalProtocol is the subprotocol that a browser offers next to its session token. The server must accept one
	// of the offers, and should not echo the token.
	terminalProtocol = "paddock"
	// errorMessageTimeout limits the time spent telling a client why its terminal is closing.
	errorMessageTimeout = 15 * time.Second
)

type attachTerminalInput struct {
	CommandRef

	Offset optionalOffset `query:"offset" doc:"The byte offset in the output to start from. The default is the oldest byte that is still available."`
	Epoch  int64          `query:"epoch" minimum:"0" doc:"The epoch of the start message that the offset came from"`
}

// terminalMessage is a text message in either direction.
type terminalMessage struct {
	Type string `json:"type"`
	paddock.TerminalSize

	Offset  *int64               `json:"offset,omitempty"`
	Epoch   int64                `json:"epoch,omitempty"`
	Command *paddock.CommandInfo `json:"command,omitempty"`
	Error   *problem             `json:"error,omitempty"`
}

// attachTerminal connects a WebSocket to a command's terminal. It accepts the WebSocket only when the guest's first
// event arrives, so that an earlier failure, such as an unknown command, is an ordinary error response.
func (s *server) attachTerminal(w http.ResponseWriter, r *http.Request, in *attachTerminalInput) error {
	if r.Header.Get("Sec-WebSocket-Key") == "" {
		return errdefs.New(errdefs.Invalid, "this route needs a WebSocket connection").
			WithHint("use a WebSocket client, or use the command's /events and /stdin routes")
	}
	// Cancelling a read or a write closes the socket. They therefore have their own context, so that the socket stays
	// open long enough to say why the request ended.
	socketCtx, closeSocket := context.WithCancel(context.WithoutCancel(r.Context()))
	defer closeSocket()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	// A client that has stopped reading must not block a write for ever.
	stopWatching := context.AfterFunc(ctx, func() { time.AfterFunc(errorMessageTimeout, closeSocket) })
	defer stopWatching()

	var socket *websocket.Conn
	responded := false
	epoch := in.Epoch // Output sets it to the current epoch before the first event
	forward := func(event *guestpb.OutputEvent) (err error) {
		if responded {
			return sendTerminalOutput(socketCtx, socket, event)
		}
		responded = true
		if socket, err = acceptTerminal(w, r); err != nil {
			return err
		}
		go func() { cancel(s.relayTerminalInput(ctx, socketCtx, socket, in.CommandRef)) }()
		start := terminalMessage{Type: "start", Offset: new(event.GetStdoutOffset()), Epoch: epoch}
		return sendTerminalMessage(socketCtx, socket, start)
	}

	req := &guestpb.OutputRequest{Id: in.Command, Follow: true, StdoutOffset: in.Offset.value}
	err := s.Commands.Output(ctx, in.target(ctx), req, &epoch, forward)
	if !responded {
		return err
	}
	if socket == nil {
		return nil // the handshake failed, and websocket.Accept has written the response
	}
	if err != nil {
		closeWithProblem(socketCtx, socket, problemOf(ctx, err))
		return nil
	}
	_ = socket.Close(websocket.StatusNormalClosure, "")
	return nil
}

func acceptTerminal(w http.ResponseWriter, r *http.Request) (*websocket.Conn, error) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols: []string{terminalProtocol},
		// The guard has already checked a browser session's origin. The library would compare it with the Host header,
		// which may differ behind a proxy.
		InsecureSkipVerify: caller(r.Context()).Session != "",
	})
	if err != nil {
		return nil, fmt.Errorf("accept the terminal's WebSocket: %w", err)
	}
	socket.SetReadLimit(commands.MaxInput)
	return socket, nil
}

func sendTerminalOutput(ctx context.Context, socket *websocket.Conn, event *guestpb.OutputEvent) error {
	if ended := event.GetEnded(); ended != nil {
		return sendTerminalMessage(ctx, socket, terminalMessage{Type: "exit", Command: new(commandInfo(ended))})
	}
	if err := socket.Write(ctx, websocket.MessageBinary, event.GetData()); err != nil {
		return fmt.Errorf("send the terminal's output: %w", err)
	}
	return nil
}

func sendTerminalMessage(ctx context.Context, socket *websocket.Conn, message terminalMessage) error {
	if err := wsjson.Write(ctx, socket, message); err != nil {
		return fmt.Errorf("send the terminal's %s message: %w", message.Type, err)
	}
	return nil
}

func closeWithProblem(ctx context.Context, socket *websocket.Conn, failure *problem) {
	ctx, cancel := context.WithTimeout(ctx, errorMessageTimeout)
	defer cancel()
	_ = sendTerminalMessage(ctx, socket, terminalMessage{Type: "error", Error: failure})
	_ = socket.Close(websocket.StatusInternalError, failure.Code)
}

// relayTerminalInput passes the client's messages to the command until the socket closes or a message fails.
func (s *server) relayTerminalInput(ctx, socketCtx context.Context, socket *websocket.Conn, ref CommandRef) error {
	for {
		kind, data, err := socket.Read(socketCtx)
		if err != nil {
			return fmt.Errorf("read the terminal's input: %w", err)
		}
		err = s.applyInput(ctx, ref, kind, data)
		// A key that is pressed just as the command ends must not cut off the command's last output.
		if err != nil && !errdefs.Is(err, errdefs.CommandEnded) {
			return err
		}
	}
}

func (s *server) applyInput(ctx context.Context, ref CommandRef, kind websocket.MessageType, data []byte) error {
	if kind == websocket.MessageBinary {
		return s.Commands.Input(ctx, ref.target(ctx), &guestpb.InputRequest{Id: ref.Command, Data: data})
	}
	var message terminalMessage
	if json.Unmarshal(data, &message) != nil || message.Type != "resize" {
		return errdefs.New(errdefs.Invalid, "the only valid text message is a resize").
			WithHint("send input as binary messages")
	}
	req := &guestpb.ResizeRequest{Id: ref.Command, Size: terminalSize(&message.TerminalSize)}
	return s.Commands.Resize(ctx, ref.target(ctx), req)
}
