package guestapi

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Tail returns up to the last n bytes that a command had written to a stream when it was described.
func (c *Client) Tail(ctx context.Context, command *guestpb.Command, stream guestpb.Stream, n int64) (tail []byte, err error) {
	from := func(span *guestpb.Span) *int64 { return new(max(span.GetEnd()-n, span.GetStart(), 0)) }
	events, err := c.Commands.Output(ctx, &guestpb.OutputRequest{Id: command.GetId(), Only: stream, StdoutOffset: from(command.GetStdout()), StderrOffset: from(command.GetStderr())})
	err = ForEachMessage(events, err, func(event *guestpb.OutputEvent) error {
		tail = append(tail, event.GetData()...)
		if int64(len(tail)) > n {
			return errdefs.New(errdefs.TooLarge, "there is more") // from what it left running
		}
		return nil
	})
	if int64(len(tail)) > n {
		return tail[:n], nil
	}
	return tail, err
}
