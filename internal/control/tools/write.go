package tools

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// maxEdited is the largest file that is edited, before and after.
const maxEdited = 8 << 20

type writeFileArgs struct {
	Path    string `json:"path" doc:"The file. A relative path starts from the home folder."`
	Content string `json:"content" doc:"All of its text."`
	where
}

func (c *call) upload(ctx context.Context, path string, content []byte) (*guestpb.Entry, error) {
	entry, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (*guestpb.Entry, error) {
		return c.Files.Upload(ctx, c.target(), guestapi.FilePath, &guestpb.Transfer{Target: at(path)}, bytes.NewReader(content), int64(len(content)))
	})
	return entry, notAFolder(path, err)
}

func (c *call) writeFile(ctx context.Context, args writeFileArgs) error {
	return c.inTurn(ctx, "files of "+c.box.ID, func() error {
		entry, err := c.upload(ctx, args.Path, []byte(args.Content))
		if err == nil {
			c.say("Wrote %s to %s.", count(len(args.Content), "byte"), shown(entry.GetPath()))
		}
		return err
	})
}

type editFileArgs struct {
	Path       string `json:"path" doc:"The file. A relative path starts from the home folder."`
	OldText    string `json:"old_text" doc:"The text to replace, with its exact spacing. It must occur once, so include enough of what is around it."`
	NewText    string `json:"new_text" doc:"The text to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" doc:"Replace it wherever it occurs."`
	where
}

func (c *call) editFile(ctx context.Context, args editFileArgs) error {
	switch {
	case args.OldText == "":
		return mistakef("old_text is empty. Give the text to replace, or make a file with write_file.")
	case args.OldText == args.NewText:
		return mistakef("old_text and new_text are the same. Give the text as it should be in new_text.")
	case idempotency.AlreadyDone(ctx):
		c.say("Edited %s.", shown([]byte(args.Path)))
		return nil
	}
	return c.inTurn(ctx, "files of "+c.box.ID, func() error {
		var content []byte
		err := c.download(ctx, args.Path, 0, func(file *guestapi.Download) (err error) {
			content, err = io.ReadAll(io.LimitReader(file, maxEdited+1))
			return err
		})
		if err != nil {
			return err
		}
		edited, what, err := args.apply(string(content))
		if err == nil {
			_, err = c.upload(ctx, args.Path, []byte(edited))
		}
		if err == nil {
			c.say("Edited %s %s.", shown([]byte(args.Path)), what)
		}
		return err
	})
}

func errTooLargeToEdit() error {
	return mistakef("The file is, or would be, over the limit of %s. Change it with run_command or run_code.", sandbox.FormatBytes(maxEdited))
}

// apply takes a newline for whichever ending the file has there, unless the old text spells out a carriage return.
func (args editFileArgs) apply(content string) (edited, what string, err error) {
	if len(content) > maxEdited {
		return "", "", errTooLargeToEdit()
	}
	literal := strings.Contains(args.OldText, "\r")
	plain := content
	if !literal {
		plain = strings.ReplaceAll(content, "\r\n", "\n")
	}
	first := strings.Index(plain, args.OldText)
	if first < 0 {
		return "", "", args.errAbsent(plain)
	}
	last := strings.LastIndex(plain, args.OldText)
	if last != first && !args.ReplaceAll {
		return "", "", mistakef("old_text occurs %d times, first on line %d and last on line %d. Include more of what is around it, or set replace_all.",
			max(strings.Count(plain, args.OldText), 2), lineAt(plain, first), lineAt(plain, last))
	}
	var out strings.Builder
	// take moves past what n bytes of the plain text stand for.
	take := func(n int) (taken string) {
		end := 0
		for ; n > 0; n, end = n-1, end+1 {
			if !literal && strings.HasPrefix(content[end:], "\r\n") {
				end++
			}
		}
		taken = content[:end]
		content = content[end:]
		return taken
	}
	withCRLF := strings.ReplaceAll(strings.ReplaceAll(args.NewText, "\r\n", "\n"), "\n", "\r\n")
	// The ending that was last seen holds, and on the first line that line's own.
	crlf := endsInCRLF(content[:strings.IndexByte(content, '\n')+1], false)
	places := 0
	for before, after, found := strings.Cut(plain, args.OldText); found; before, after, found = strings.Cut(after, args.OldText) {
		kept := take(len(before))
		crlf = endsInCRLF(take(len(args.OldText)), endsInCRLF(kept, crlf))
		places = places + 1
		out.WriteString(kept)
		if crlf && !literal {
			out.WriteString(withCRLF)
		} else {
			out.WriteString(args.NewText)
		}
		if out.Len() > maxEdited {
			return "", "", errTooLargeToEdit()
		}
	}
	what = "in " + count(places, "place")
	if places == 1 {
		what = "at line " + strconv.Itoa(lineAt(plain, first))
	}
	return out.String() + content, what, nil
}

// endsInCRLF says how the last whole line of a text ends.
func endsInCRLF(text string, ifNone bool) bool {
	i := strings.LastIndexByte(text, '\n')
	if i < 0 {
		return ifNone
	}
	return i > 0 && text[i-1] == '\r'
}

func lineAt(text string, offset int) int { return strings.Count(text[:offset], "\n") + 1 }

func (args editFileArgs) errAbsent(content string) error {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	switch old := squeeze(args.OldText); {
	case strings.ContainsRune(old, '\ufffd'):
		return mistakef("old_text is not in the file: \ufffd stands for bytes that are not UTF-8. Choose text beside them.")
	case old != "" && strings.Contains(squeeze(content), old):
		return mistakef("old_text is in the file only with other spaces, tabs or line breaks. Copy it exactly from read_file.")
	}
	return mistakef("old_text is not in the file. See what it has now with read_file, and copy the text exactly.")
}
