package tools

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// maxLineSearch limits how far into a file read_file looks for its first line.
const maxLineSearch = 256 << 20

type readFileArgs struct {
	Path      string `json:"path" doc:"The file's path. A relative path starts from the home directory."`
	StartLine int64  `json:"start_line,omitempty" doc:"The first line to read, counted from 1."`
	EndLine   int64  `json:"end_line,omitempty" doc:"The last line to read."`
	Offset    int64  `json:"offset,omitempty" doc:"The byte to start at. Use this instead of line numbers."`
	sandboxArg
}

func (c *call) readFile(ctx context.Context, args readFileArgs) error {
	args.StartLine = max(args.StartLine, 1)
	if args.Offset > 0 && (args.StartLine > 1 || args.EndLine > 0) {
		return modelErrorf("There are both line numbers and an offset. Give one or the other.")
	}
	if args.EndLine > 0 && args.EndLine < args.StartLine {
		return modelErrorf("end_line is before start_line. Give a later end_line, or omit it.")
	}
	return c.download(ctx, args.Path, args.Offset, func(file *guestapi.Download) error {
		return c.printFile(file, args)
	})
}

func guestPath(path string) *guestpb.Target { return &guestpb.Target{Path: []byte(path)} }

// download calls read with a file's content from an offset on. The content is valid only during that call.
func (c *call) download(ctx context.Context, path string, offset int64, read func(*guestapi.Download) error) error {
	transfer := &guestpb.Transfer{Target: guestPath(path), Offset: offset}
	_, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (any, error) {
		return nil, c.Files.Download(ctx, c.target(), guestapi.FilePath, transfer, read)
	})
	return explainIfDirectory(path, err)
}

// explainIfDirectory rewords the error for a path that is a directory, whose usual hint a model cannot follow.
func explainIfDirectory(path string, err error) error {
	if guestapi.IsDirectoryError(err) {
		return modelErrorf("%.200q is a directory. See what it contains with list_files.", path)
	}
	return err
}

// printFile decides from a file's first bytes whether to print it as text or as an image, or to refuse it.
func (c *call) printFile(file *guestapi.Download, args readFileArgs) error {
	reader := bufio.NewReaderSize(file, 2*maxPageSize)
	head, err := peek(reader, maxPageSize)
	if err != nil {
		return err
	}
	mediaType := http.DetectContentType(head)
	_, isImage := imageFormats[mediaType]
	fromStart := args.Offset == 0

	switch {
	case len(head) == 0 && fromStart:
		c.print("[The file is empty.]")
		return nil
	case len(head) == 0:
		return modelErrorf("The offset %d is at or past the end of the file. Give a smaller offset.", args.Offset)
	case isImage && fromStart:
		return c.printImage(reader)
	case strings.Contains(mediaType, "utf-16") && fromStart:
		return modelErrorf("The file is UTF-16. Read it with run_command and `iconv -f utf-16`.")
	case bytes.IndexByte(head, 0) >= 0 || mediaType == "application/pdf":
		return modelErrorf("The file is not text, a PNG or a JPEG, but %s (%s). Open it with run_code.",
			mediaType, sandbox.FormatBytes(max(file.Size, 0)))
	default:
		return c.printText(reader, args, file.Size)
	}
}

// peek returns the next n bytes without consuming them, or fewer bytes at the end of the file.
func peek(reader *bufio.Reader, n int) ([]byte, error) {
	data, err := reader.Peek(n)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read the file: %w", err)
	}
	return data, nil
}

func (c *call) printImage(reader io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(reader, maxImageSize+1))
	if err != nil {
		return fmt.Errorf("read the image: %w", err)
	}
	var images imageSet
	description, err := images.add(data)
	if err != nil {
		return modelErrorf("The image cannot be shown. %v", err)
	}
	c.printf("[%s.]", description)
	c.result.Content = append(c.result.Content, images.items...)
	return nil
}

// printText prints one page of a file, and how to read the next. A file that fits in one page is printed with nothing
// added, so that the model can copy it exactly. fileSize is negative if it is unknown.
func (c *call) printText(reader *bufio.Reader, args readFileArgs, fileSize int64) error {
	skipped, err := skipToLine(reader, args.StartLine)
	if err != nil {
		return err
	}
	// The extra byte shows whether the file continues after a full page.
	ahead, err := peek(reader, maxPageSize+1)
	if err != nil {
		return err
	}

	length, lastLine := wholeLines(ahead, args)
	byLines := length > 0 && args.Offset == 0
	if length == 0 { // the first line alone is longer than a page
		length = len(trimCutEnd(ahead[:min(len(ahead), maxPageSize)]))
	}
	c.print(validText(ahead[:length]))

	from := args.Offset + skipped
	to := from + int64(length)
	part := fmt.Sprintf("Bytes %d to %d", from, to)
	next := fmt.Sprintf("offset=%d", to)
	if byLines {
		part = fmt.Sprintf("Lines %d to %d", args.StartLine, lastLine)
		next = fmt.Sprintf("start_line=%d", lastLine+1)
	}
	hasMore := length < len(ahead)
	switch {
	case hasMore && fileSize < 0:
		c.printf("[%s. Go on with %s.]", part, next)
	case hasMore:
		c.printf("[%s, of a file of %s. Go on with %s.]", part, sandbox.FormatBytes(fileSize), next)
	case from > 0:
		c.printf("[%s, where the file ends.]", part)
	}
	return nil
}

// wholeLines returns the length of the requested lines that fit in a page, and the number of the last of those lines.
func wholeLines(text []byte, args readFileArgs) (length int, lastLine int64) {
	lastLine = args.StartLine - 1
	for line := range bytes.Lines(text) {
		reachedEndLine := args.EndLine > 0 && lastLine == args.EndLine
		if reachedEndLine || length+len(line) > maxPageSize {
			break
		}
		lastLine++
		length += len(line)
	}
	return length, lastLine
}

// skipToLine consumes the text before a line, and returns the length of that text.
func skipToLine(reader *bufio.Reader, line int64) (skipped int64, err error) {
	for current := int64(1); current < line; {
		part, err := reader.ReadSlice('\n')
		skipped += int64(len(part))
		if skipped > maxLineSearch {
			return 0, modelErrorf("Line %d is more than %s into the file. Read by offset, or use sed in run_command.",
				line, sandbox.FormatBytes(maxLineSearch))
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue // the line is longer than the buffer
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, fmt.Errorf("read the file: %w", err)
		}

		if _, err := reader.Peek(1); errors.Is(err, io.EOF) {
			return 0, modelErrorf("The file has only %s. Give a smaller start_line.", plural(int(current), "line"))
		}
		current++
	}
	return skipped, nil
}
