package controltest

import (
	"context"
	"encoding/json"
	"sync"
)

// CodingAgent returns a Program that speaks just enough ACP to take turns. It sends what answer returns as its message.
// The context that answer gets ends when the turn is cancelled.
//
// Install it with WithProgram(NAME, ...), and ask for the harness "acp:NAME".
func CodingAgent(answer func(ctx context.Context, p *Process, prompt string) string) Program {
	return func(ctx context.Context, p *Process) int {
		var turns sync.WaitGroup
		defer turns.Wait()
		cancelTurn := func() {}

		in := json.NewDecoder(p.Stdin)
		for {
			var request acpRequest
			if in.Decode(&request) != nil {
				cancelTurn()
				return 0
			}
			switch request.Method {
			case "session/prompt":
				turn, cancel := context.WithCancel(ctx)
				cancelTurn = cancel
				turns.Go(func() {
					defer cancel()
					finishTurn(turn, p, request, answer(turn, p, request.Params.Prompt[0].Text))
				})
			case "session/cancel":
				cancelTurn()
			default:
				// One result serves as the answer to initialize, session/new and the calls that change settings.
				sendACP(p, object{"id": request.ID, "result": object{"protocolVersion": 1, "sessionId": acpSession}})
			}
		}
	}
}

const acpSession = "fake-session"

type object = map[string]any

type acpRequest struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		Prompt []struct {
			Text string `json:"text"`
		} `json:"prompt"`
	} `json:"params"`
}

func finishTurn(turn context.Context, p *Process, request acpRequest, text string) {
	if turn.Err() != nil {
		sendACP(p, object{"id": request.ID, "result": object{"stopReason": "cancelled"}})
		return
	}
	update := object{"sessionUpdate": "agent_message_chunk", "content": object{"type": "text", "text": text}}
	sendACP(p, object{"method": "session/update", "params": object{"sessionId": acpSession, "update": update}})
	sendACP(p, object{"id": request.ID, "result": object{"stopReason": "end_turn"}})
}

func sendACP(p *Process, message object) {
	message["jsonrpc"] = "2.0"
	_ = json.NewEncoder(p.Stdout).Encode(message) //nolint:errchkjson // it fails only once the command has been killed
}
