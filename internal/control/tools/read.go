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

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// maxScan is how far into a file a line is looked for.
const maxScan = 256 << 20

type readFileArgs struct {
	Path      string `json:"path" doc:"The file. A relative path starts from the home folder."`
	StartLine int64  `json:"start_line,omitempty" doc:"The first line to read, counted from 1."`
	EndLine   int64  `json:"end_line,omitempty" doc:"The last line to read."`
	Offset    int64  `json:"offset,omitempty" doc:"The byte to read from, in place of lines."`
	where
}

func at(path string) *guestpb.Target { return &guestpb.Target{Path: []byte(path)} }

// download lends fn a file from an offset on.
func (c *call) download(ctx context.Context, path string, offset int64, fn func(*guestapi.Download) error) error {
	_, err := guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (any, error) {
		return nil, c.Files.Download(ctx, c.target(), guestapi.FilePath, &guestpb.Transfer{Target: at(path), Offset: offset}, fn)
	})
	return notAFolder(path, err)
}

func notAFolder(path string, err error) error {
	if errdefs.Is(err, errdefs.Invalid) && strings.HasSuffix(errdefs.From(err).Message, "is a folder") {
		return mistakef("%.200q is a folder. See what it holds with list_files.", path)
	}
	return err
}

func (c *call) readFile(ctx context.Context, args readFileArgs) error {
	args.StartLine = max(args.StartLine, 1)
	switch {
	case args.Offset > 0 && (args.StartLine > 1 || args.EndLine > 0):
		return mistakef("There are both lines and an offset. Give one or the other.")
	case args.EndLine > 0 && args.EndLine < args.StartLine:
		return mistakef("end_line is before start_line. Give a later one, or leave it out.")
	}
	return c.download(ctx, args.Path, args.Offset, func(file *guestapi.Download) error {
		r := bufio.NewReaderSize(file, 2*maxPage)
		start, err := r.Peek(maxPage)
		kind := http.DetectContentType(start)
		_, isImage := imageFormats[kind]
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case args.Offset > 0 && len(start) == 0:
			return mistakef("The offset %d is at or past the end of the file. Give a smaller one.", args.Offset)
		case len(start) == 0:
			c.say("[The file is empty.]")
			return nil
		case args.Offset == 0 && isImage:
			return c.showImage(r)
		case strings.Contains(kind, "utf-16") && args.Offset == 0:
			return mistakef("The file is UTF-16. Read it with run_command and `iconv -f utf-16`.")
		case bytes.IndexByte(start, 0) >= 0 || kind == "application/pdf":
			return mistakef("The file is not text, a PNG or a JPEG, but %s (%s). Open it with run_code.", kind, sandbox.FormatBytes(max(file.Size, 0)))
		}
		return c.showText(r, args, file.Size)
	})
}

func (c *call) showImage(r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, maxImage+1))
	if err != nil {
		return err
	}
	var a album
	about, err := a.add(data)
	if err != nil {
		return mistakef("The image cannot be shown. %v", err)
	}
	c.say("[%s.]", about)
	c.result.Content = append(c.result.Content, a.images...)
	return nil
}

// skipLines returns how many bytes come before a line.
func skipLines(r *bufio.Reader, line int64) (skipped int64, err error) {
	for lines := int64(0); lines < line-1; {
		part, err := r.ReadSlice('\n')
		skipped += int64(len(part))
		switch {
		case skipped > maxScan:
			return 0, mistakef("Line %d is more than %s into the file. Read by offset, or with run_command and sed.", line, sandbox.FormatBytes(maxScan))
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			return 0, err
		}
		lines++
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return 0, mistakef("The file has only %s. Give a smaller start_line.", count(int(lines), "line"))
		}
	}
	return skipped, nil
}

// showText adds nothing to a whole file, so that it can be copied as it is.
func (c *call) showText(r *bufio.Reader, args readFileArgs, size int64) error {
	skipped, err := skipLines(r, args.StartLine)
	if err != nil {
		return err
	}
	ahead, err := r.Peek(maxPage + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	last := args.StartLine - 1
	length := 0
	for line := range bytes.Lines(ahead) {
		if length+len(line) > maxPage || args.EndLine > 0 && last == args.EndLine {
			break
		}
		last = last + 1
		length = length + len(line)
	}
	byLines := length > 0 && args.Offset == 0
	if length == 0 {
		length = len(trimEnd(ahead[:maxPage]))
	}
	from := args.Offset + skipped
	to := from + int64(length)
	part := fmt.Sprintf("Bytes %d to %d", from, to)
	next := fmt.Sprint("offset=", to)
	if byLines {
		part = fmt.Sprintf("Lines %d to %d", args.StartLine, last)
		next = fmt.Sprint("start_line=", last+1)
	}
	c.say("%s", valid(ahead[:length]))
	switch {
	case length < len(ahead) && size < 0:
		c.say("[%s. Go on with %s.]", part, next)
	case length < len(ahead):
		c.say("[%s, of a file of %s. Go on with %s.]", part, sandbox.FormatBytes(size), next)
	case from > 0:
		c.say("[%s, where the file ends.]", part)
	}
	return nil
}
