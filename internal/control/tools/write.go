package tools

import (
	"context"
	"strings"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

type writeFileArgs struct {
	Path    string `json:"path" doc:"The file's path. A relative path starts from the home directory."`
	Content string `json:"content" doc:"The complete text of the file."`
	sandboxArg
}

func (c *call) writeFile(ctx context.Context, args writeFileArgs) error {
	unlock, err := c.lockFiles(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	entry, err := c.upload(ctx, args.Path, args.Content)
	if err != nil {
		return err
	}
	c.printf("Wrote %s to %s.", plural(len(args.Content), "byte"), displayPath(entry.GetPath()))
	return nil
}

// lockFiles serializes the writes to a sandbox. A model may make several edits at once, and none may be lost.
func (c *call) lockFiles(ctx context.Context) (unlock func(), err error) {
	return c.Replicas.Lock(ctx, "files of "+c.box.ID)
}

func (c *call) upload(ctx context.Context, path, content string) (*guestpb.Entry, error) {
	transfer := &guestpb.Transfer{Target: guestPath(path)}
	entry, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.Entry, error) {
		body := strings.NewReader(content)
		return c.Files.Upload(ctx, c.target(), guestapi.FilePath, transfer, body, body.Size())
	})
	return entry, explainIfDirectory(path, err)
}
