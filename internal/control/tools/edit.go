package tools

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// maxEditSize limits the size of a file, both before and after an edit.
const maxEditSize = 8 << 20

var errTooLargeToEdit = modelErrorf(
	"The file is, or would be, over the limit of %s. Change it with run_command or run_code.",
	sandbox.FormatBytes(maxEditSize))

type editFileArgs struct {
	Path       string `json:"path" doc:"The file's path. A relative path starts from the home directory."`
	OldText    string `json:"old_text" doc:"The text to replace, with its exact whitespace. It must occur only once, so include enough of the surrounding text."`
	NewText    string `json:"new_text" doc:"The text to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" doc:"Replace every occurrence of old_text."`
	sandboxArg
}

func (c *call) editFile(ctx context.Context, args editFileArgs) error {
	if args.OldText == "" {
		return modelErrorf("old_text is empty. Give the text to replace, or create a file with write_file.")
	}
	if args.OldText == args.NewText {
		return modelErrorf("old_text and new_text are the same. Give the changed text in new_text.")
	}
	path := displayPath([]byte(args.Path))
	if idempotency.AlreadyDone(ctx) {
		c.printf("Edited %s.", path)
		return nil
	}

	unlock, err := c.lockFiles(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	content, err := c.readForEdit(ctx, args.Path)
	if err != nil {
		return err
	}
	edited, location, err := args.apply(content)
	if err != nil {
		return err
	}
	if _, err := c.upload(ctx, args.Path, edited); err != nil {
		return err
	}
	c.printf("Edited %s %s.", path, location)
	return nil
}

// readForEdit returns a file's content, or enough of it to show that the file is too large.
func (c *call) readForEdit(ctx context.Context, path string) (string, error) {
	var content strings.Builder
	err := c.download(ctx, path, 0, func(file *guestapi.Download) error {
		if _, err := io.Copy(&content, io.LimitReader(file, maxEditSize+1)); err != nil {
			return fmt.Errorf("read the file: %w", err)
		}
		return nil
	})
	return content.String(), err
}

// apply returns the edited content, and a phrase that says where it was edited.
//
// Models write "\n" whatever line endings a file has. So a newline in the old text also matches "\r\n", and the new
// text gets the line endings that the file has at that place. If the old text has a "\r", both texts are literal.
func (args editFileArgs) apply(content string) (edited, location string, err error) {
	if len(content) > maxEditSize {
		return "", "", errTooLargeToEdit
	}
	foldCRLF := !strings.Contains(args.OldText, "\r")
	searched := content
	if foldCRLF {
		searched = strings.ReplaceAll(content, "\r\n", "\n")
	}

	first := strings.Index(searched, args.OldText)
	if first < 0 {
		return "", "", args.notFoundError(searched)
	}
	occurrences := strings.Count(searched, args.OldText)
	if last := strings.LastIndex(searched, args.OldText); last != first && !args.ReplaceAll {
		// Count sees two occurrences that overlap as one.
		return "", "", modelErrorf("old_text occurs %d times, first on line %d and last on line %d. "+
			"Include more of the surrounding text, or set replace_all.",
			max(occurrences, 2), lineNumber(searched, first), lineNumber(searched, last))
	}

	edited, err = args.replace(&editCursor{rest: content, foldCRLF: foldCRLF}, searched)
	if err != nil {
		return "", "", err
	}
	if occurrences == 1 {
		return edited, fmt.Sprintf("at line %d", lineNumber(searched, first)), nil
	}
	return edited, "in " + plural(occurrences, "place"), nil
}

// replace finds each occurrence in the searched text, and replaces the corresponding part of the original text.
func (args editFileArgs) replace(original *editCursor, searched string) (string, error) {
	newTextCRLF := strings.ReplaceAll(strings.ReplaceAll(args.NewText, "\r\n", "\n"), "\n", "\r\n")
	// The new text follows the last line ending that was passed. On the first line, it follows that line's own ending.
	firstLine := original.rest[:strings.IndexByte(original.rest, '\n')+1]
	original.noteLineEnding(firstLine)

	var edited strings.Builder
	for {
		before, after, found := strings.Cut(searched, args.OldText)
		if !found {
			return edited.String() + original.rest, nil
		}
		searched = after

		edited.WriteString(original.advance(len(before)))
		original.advance(len(args.OldText))
		if original.foldCRLF && original.inCRLF {
			edited.WriteString(newTextCRLF)
		} else {
			edited.WriteString(args.NewText)
		}
		if edited.Len() > maxEditSize {
			return "", errTooLargeToEdit
		}
	}
}

// editCursor moves through a file's original text, in step with a search of its text with folded line endings.
type editCursor struct {
	rest string
	// foldCRLF makes "\r\n" count as one byte.
	foldCRLF bool
	// inCRLF means that the last line ending that was passed is "\r\n".
	inCRLF bool
}

// advance moves past n bytes of the searched text, and returns the original text that they stand for.
func (c *editCursor) advance(n int) string {
	end := 0
	for range n {
		if c.foldCRLF && strings.HasPrefix(c.rest[end:], "\r\n") {
			end++
		}
		end++
	}
	passed := c.rest[:end]
	c.rest = c.rest[end:]
	c.noteLineEnding(passed)
	return passed
}

func (c *editCursor) noteLineEnding(text string) {
	if i := strings.LastIndexByte(text, '\n'); i >= 0 {
		c.inCRLF = strings.HasSuffix(text[:i], "\r")
	}
}

func lineNumber(text string, offset int) int { return strings.Count(text[:offset], "\n") + 1 }

// notFoundError gives the likeliest reason why the old text is not in a file.
func (args editFileArgs) notFoundError(content string) error {
	collapseSpace := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	oldText := collapseSpace(args.OldText)
	switch {
	case strings.ContainsRune(oldText, '\ufffd'):
		return modelErrorf("old_text is not in the file: \ufffd stands for bytes that are not UTF-8. " +
			"Choose text that does not include them.")
	case oldText != "" && strings.Contains(collapseSpace(content), oldText):
		return modelErrorf("old_text is in the file only with other spaces, tabs or line breaks. " +
			"Copy it exactly from read_file.")
	default:
		return modelErrorf("old_text is not in the file. Read the file again with read_file, and copy the text exactly.")
	}
}
