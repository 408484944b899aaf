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

const (
	maxListEntries = 500
	maxShownPath   = 4096
	// diffBudget is the part of a result that diffs may fill. No diff gets less than 1/maxDiffShares of it.
	diffBudget    = maxResultSize - 1000
	maxDiffShares = 4
)

type listFilesArgs struct {
	Path  string `json:"path,omitempty" doc:"The directory to list. The default is the home directory."`
	Depth int64  `json:"depth,omitempty" max:"20" doc:"How many levels of directories to list. The default is 1."`
	sandboxArg
}

func (c *call) listFiles(ctx context.Context, args listFilesArgs) error {
	res, err := c.Files.List(ctx, c.target(), &guestpb.ReadDirRequest{
		Target: guestPath(cmp.Or(args.Path, ".")),
		Depth:  int32(max(args.Depth, 1)),
		Limit:  maxListEntries,
	})
	if err != nil {
		return err
	}

	var lines listing
	for _, entry := range res.GetEntries() {
		lines.add(describeEntry(entry))
	}
	c.print(cmp.Or(lines.text.String(), "[The directory is empty.]"))
	if lines.full || len(res.GetNext()) > 0 {
		c.print("[There are more. List a subdirectory, give a smaller depth, or use find in run_command.]")
	}
	return nil
}

type listChangesArgs struct {
	Path  string `json:"path,omitempty" doc:"List only the changes within this file or directory. The default is the home directory. Use / for all changes."`
	Since string `json:"since,omitempty" doc:"The name of a snapshot to compare with."`
	Step  string `json:"step,omitempty" doc:"An ID from list_steps, to list only what that step changed."`
	Diffs bool   `json:"diffs,omitempty" doc:"Also show a unified diff of each text file."`
	sandboxArg
}

func (c *call) listChanges(ctx context.Context, args listChangesArgs) error {
	query := history.Query{Path: cmp.Or(args.Path, "."), Diffs: args.Diffs, Limit: maxListEntries}
	if args.Since != "" {
		snap, err := c.findSnapshot(ctx, args.Since)
		if err != nil {
			return err
		}
		query.From = snap.ID
	}
	if args.Step != "" {
		step, err := c.findStep(ctx, args.Step)
		if err != nil {
			return err
		}
		query.Step = step.ID
		c.printOverlap(step.Step)
	}
	changes, err := c.History.Changes(ctx, c.target(), query)
	if err != nil {
		return err
	}

	var lines listing
	for _, change := range changes.Items {
		lines.add(describeChange(change.Before, change.After))
		if change.Diff != "" {
			// One long diff must leave room for the others.
			lines.add(truncateDiff([]byte(change.Diff), diffBudget/min(len(changes.Items), maxDiffShares)))
		}
	}
	c.print(lines.text.String())
	switch {
	case lines.full || changes.More:
		c.print("[There are more. Give a narrower path.]")
	case lines.text.Len() == 0:
		c.printf("[No changes in %s.]", cmp.Or(displayPath([]byte(args.Path)), "the home directory"))
	}
	return nil
}

func describeChange(before, after *guestpb.Entry) string {
	switch {
	case before == nil:
		return "A " + describeEntry(after)
	case after == nil:
		return "D " + describeEntry(before)
	case before.GetMode() != after.GetMode():
		return fmt.Sprintf("M %s, mode %04o, was %04o", describeEntry(after), after.GetMode(), before.GetMode())
	default:
		return "M " + describeEntry(after)
	}
}

func truncateDiff(diff []byte, limit int) string {
	if len(diff) <= limit {
		return strings.TrimSuffix(validText(diff), "\n")
	}
	kept := strings.TrimSuffix(validText(trimCutEnd(diff[:limit])), "\n")
	return kept + "\n[The rest of this diff is cut. See the file with read_file.]"
}

func describeEntry(entry *guestpb.Entry) string {
	name := displayPath(entry.GetPath())
	switch entry.GetType() {
	case guestpb.FileType_FILE_TYPE_DIRECTORY:
		return strings.TrimSuffix(name, "/") + "/"
	case guestpb.FileType_FILE_TYPE_SYMLINK:
		return name + " -> " + displayPath(entry.GetLinkTarget())
	default:
		return fmt.Sprintf("%s (%s)", name, sandbox.FormatBytes(entry.GetSize()))
	}
}

// displayPath quotes a path that has a newline or any other character that needs escaping.
func displayPath(path []byte) string {
	text := string(path[:min(len(path), maxShownPath)])
	quoted := strconv.Quote(text)
	if quoted != `"`+text+`"` {
		return quoted
	}
	return text
}

// listing collects lines until the next line would make it larger than a result may be.
type listing struct {
	text strings.Builder
	full bool
}

func (l *listing) add(line string) {
	if l.full || l.text.Len()+len(line) > maxResultSize {
		l.full = true
		return
	}
	l.text.WriteString(line + "\n")
}
