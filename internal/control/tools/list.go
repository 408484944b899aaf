package tools

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const maxEntries = 500

// shown keeps a name to one line.
func shown(name []byte) string {
	text := string(name[:min(len(name), 4096)])
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}

func describe(e *guestpb.Entry) string {
	switch name := shown(e.GetPath()); e.GetType() {
	case guestpb.FileType_FILE_TYPE_DIRECTORY:
		return strings.TrimSuffix(name, "/") + "/"
	case guestpb.FileType_FILE_TYPE_SYMLINK:
		return name + " -> " + shown(e.GetLinkTarget())
	default:
		return fmt.Sprintf("%s (%s)", name, sandbox.FormatBytes(e.GetSize()))
	}
}

type listFilesArgs struct {
	Path  string `json:"path,omitempty" doc:"The folder. The default is the home folder."`
	Depth int64  `json:"depth,omitempty" max:"20" doc:"How many levels to list. The default is 1."`
	where
}

func (c *call) listFiles(ctx context.Context, args listFilesArgs) error {
	res, err := c.Files.List(ctx, c.target(), &guestpb.ReadDirRequest{Target: at(cmp.Or(args.Path, ".")), Depth: int32(max(args.Depth, 1)), Limit: maxEntries})
	if err != nil {
		return err
	}
	var lines listing
	for _, e := range res.GetEntries() {
		lines.add(describe(e))
	}
	c.say("%s", cmp.Or(lines.String(), "[The folder is empty.]"))
	if lines.full || len(res.GetNext()) > 0 {
		c.say("[There are more. List a folder within it, give a smaller depth, or use run_command and find.]")
	}
	return nil
}

type listChangesArgs struct {
	Path  string `json:"path,omitempty" doc:"The file or folder to keep to. The default is the home folder, and / is everything."`
	Since string `json:"since,omitempty" doc:"The name of a snapshot to compare with."`
	Diffs bool   `json:"diffs,omitempty" doc:"Show a unified diff of each text file."`
	where
}

func (c *call) listChanges(ctx context.Context, args listChangesArgs) error {
	query := history.Query{Path: cmp.Or(args.Path, "."), Diffs: args.Diffs, Limit: maxEntries}
	if args.Since != "" {
		snap, err := c.findSnapshot(ctx, args.Since)
		if err != nil {
			return err
		}
		query.From = snap.ID
	}
	changes, err := c.History.Changes(ctx, c.target(), query)
	if err != nil {
		return err
	}
	var lines listing
	for _, change := range changes.Items {
		switch {
		case change.Before == nil:
			lines.add("A " + describe(change.After))
		case change.After == nil:
			lines.add("D " + describe(change.Before))
		case change.Before.GetMode() != change.After.GetMode():
			lines.add(fmt.Sprintf("M %s, mode %04o, was %04o", describe(change.After), change.After.GetMode(), change.Before.GetMode()))
		default:
			lines.add("M " + describe(change.After))
		}
		// One long diff leaves room for others, unless it is the only one.
		if diff, room := []byte(change.Diff), (maxShown-1000)/min(len(changes.Items), 4); len(diff) > room {
			lines.add(strings.TrimSuffix(valid(trimEnd(diff[:room])), "\n") + "\n[The rest of this diff is cut. See the file with read_file.]")
		} else if len(diff) > 0 {
			lines.add(strings.TrimSuffix(valid(diff), "\n"))
		}
	}
	c.say("%s", lines.String())
	if lines.full || changes.More {
		c.say("[There are more. Give a narrower path.]")
	} else if lines.Len() == 0 {
		c.say("[No changes in %s.]", cmp.Or(shown([]byte(args.Path)), "the home folder"))
	}
	return nil
}
