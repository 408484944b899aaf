package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) changes() *cobra.Command {
	var req paddock.ChangesRequest
	cmd := a.command("changes ID [PATH]", "List the files that a sandbox has added, changed and removed", 1, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		req.Path = append(args, "")[1]
		changes, err := client.Sandbox(args[0]).Changes(ctx, req)
		if err != nil {
			return err
		}
		lines := make([]string, 0, len(changes))
		onScreen := term.IsTerminal(int(os.Stdout.Fd()))
		for _, c := range changes {
			lines = append(lines, summarise(c))
			if c.Diff != "" && onScreen {
				c.Diff = defused(c.Diff)
			}
			if c.Diff != "" {
				lines = append(lines, strings.TrimSuffix(c.Diff, "\n"))
			}
		}
		return a.print(changes, lines...)
	})
	cmd.Long = cmd.Short + ", since it was created or between two snapshots.\nEach line starts with A, M or D. A paused sandbox stays paused."
	cmd.Example = "  paddock changes work project --diff\n  paddock changes work --from before-upgrade"
	cmd.Flags().StringVar(&req.From, "from", "", "since this `SNAPSHOT` (default its creation)")
	cmd.Flags().StringVar(&req.To, "to", "", "up to this `SNAPSHOT` (default now)")
	cmd.Flags().BoolVarP(&req.Diffs, "diff", "p", false, "show the diffs of text files")
	return cmd
}

func summarise(c paddock.Change) string {
	entry := cmp.Or(c.After, c.Before)
	line := map[string]string{paddock.Added: "A ", paddock.Changed: "M ", paddock.Removed: "D "}[c.Type] + printable(c.Path)
	if entry.Type == paddock.TypeDirectory && c.Path != "/" {
		line += "/"
	} else if entry.Type == paddock.TypeSymlink {
		line += " -> " + printable(entry.LinkTarget)
	}
	note := func(what string, before, after any) {
		if before != after {
			line += fmt.Sprintf("  (%s %s, was %s)", what, printable(fmt.Sprint(after)), printable(fmt.Sprint(before)))
		}
	}
	if c.Type == paddock.Changed {
		note("type", c.Before.Type, c.After.Type)
		note("mode", c.Before.Mode, c.After.Mode)
		note("owner", c.Before.Owner+":"+c.Before.Group, c.After.Owner+":"+c.After.Group)
	}
	if c.Binary {
		line += "  (binary, or over 1 MiB)"
	}
	return line
}

// defused keeps a file's text from driving the terminal. Into a pipe a diff goes as it is, so that it can be applied.
func defused(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}
