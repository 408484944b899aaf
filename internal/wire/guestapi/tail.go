package guestapi

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

var errTailFull = errors.New("enough output has been read")

// Tail returns the last size bytes of a command's stdout or stderr, as of when command was fetched.
func (c *Client) Tail(
	ctx context.Context, command *guestpb.Command, stream guestpb.Stream, size int64,
) ([]byte, error) {
	tailOffset := func(span *guestpb.Span) *int64 { return new(max(span.GetEnd()-size, span.GetStart(), 0)) }
	events, err := c.Commands.Output(ctx, &guestpb.OutputRequest{
		Id:           command.GetId(),
		Only:         stream,
		StdoutOffset: tailOffset(command.GetStdout()),
		StderrOffset: tailOffset(command.GetStderr()),
	})

	var tail []byte
	err = ForEachMessage(events, err, func(event *guestpb.OutputEvent) error {
		tail = append(tail, event.GetData()...)
		if int64(len(tail)) > size {
			return errTailFull // A process that the command left running has written more since.
		}
		return nil
	})
	if errors.Is(err, errTailFull) {
		return tail[:size], nil
	}
	return tail, err
}
