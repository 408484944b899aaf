package clientcmd

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// newPermissionAsker returns a function that gets a turn's permission request answered. On a terminal it asks the user
// from another goroutine, so that the turn's events keep printing. Otherwise it prints the command that answers.
func newPermissionAsker(ctx context.Context, client *paddock.Client, turnID string) func(requestID string) {
	if !output.IsTerminal(os.Stdin) {
		return func(requestID string) {
			fmt.Fprintf(os.Stderr, "  Answer with `paddock agent approve %s --request %s [--deny]`.\n", turnID, requestID)
		}
	}

	requestIDs := make(chan string, 1024)
	go askOnTerminal(ctx, client, turnID, requestIDs)
	return func(requestID string) {
		select {
		case requestIDs <- requestID:
		default: // the queue is full, but `paddock agent approve` can still answer
		}
	}
}

// askOnTerminal asks about each request that is still pending when its time comes, until stdin is closed.
func askOnTerminal(ctx context.Context, client *paddock.Client, turnID string, requestIDs <-chan string) {
	input := bufio.NewScanner(os.Stdin)
	for requestID := range requestIDs {
		turn, err := client.Turn(ctx, turnID)
		if err != nil {
			continue
		}
		request := findPending(turn, requestID)
		if request == nil {
			continue
		}

		fmt.Fprintf(os.Stderr, "  Allow %s? [y]es, [a]lways, [N]o: ", describeToolCall(&request.Tool))
		if !input.Scan() {
			return
		}
		if _, err := client.AnswerTurn(ctx, turnID, parseAnswer(requestID, input.Text())); err != nil {
			fmt.Fprintln(os.Stderr, "paddock:", err)
		}
	}
}

// parseAnswer takes anything but a clear yes as a denial.
func parseAnswer(requestID, typed string) paddock.PermissionAnswer {
	switch strings.ToLower(strings.TrimSpace(typed)) {
	case "y", "yes":
		return paddock.PermissionAnswer{Request: requestID}
	case "a", "always":
		return paddock.PermissionAnswer{Request: requestID, Always: true}
	default:
		return paddock.PermissionAnswer{Request: requestID, Deny: true}
	}
}

// findPending returns the permission request with the given ID, or nil if the turn is not waiting for it.
func findPending(turn *paddock.Turn, requestID string) *paddock.Permission {
	for i := range turn.Pending {
		if turn.Pending[i].ID == requestID {
			return &turn.Pending[i]
		}
	}
	return nil
}
