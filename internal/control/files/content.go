package files

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Content is a file's bytes, or a directory as a tar archive. It lets a job copy a path from one place to another
// without caring which of the two the path is.
type Content struct {
	IsDirectory bool
	// Mode has a file's permissions. If it is nil, the guest chooses them.
	Mode *uint32
	Body io.Reader
	// Length is the size of Body, or -1 if that is unknown.
	Length int64
}

func (c Content) route() string {
	if c.IsDirectory {
		return guestapi.ArchivePath
	}
	return guestapi.FilePath
}

// ContentOf returns the Content for an entry, or for a symbolic link's target. The caller must supply the Body.
func ContentOf(entry *guestpb.Entry) Content {
	entry = cmp.Or(entry.GetResolved(), entry)
	if entry.GetType() == guestpb.FileType_FILE_TYPE_DIRECTORY {
		return Content{IsDirectory: true, Length: -1}
	}
	return Content{Mode: new(entry.GetMode() & 0o777), Length: -1}
}

// RelativeTo returns the path that name would mean to a command that a user runs in the directory cwd.
func RelativeTo(cwd, name, user string) *guestpb.Target {
	isAnchored := strings.HasPrefix(name, "/") || name == "~" || strings.HasPrefix(name, "~/")
	if cwd != "" && !isAnchored {
		name = cwd + "/" + name
	}
	return &guestpb.Target{Path: []byte(name), User: user}
}

// ReadContent calls consume with the file or directory at a path. The Body can be read only during that call.
func (s *Service) ReadContent(
	ctx context.Context, target sandboxes.Target, path *guestpb.Target, consume func(Content) error,
) error {
	entry, err := s.Stat(ctx, target, &guestpb.Target{Path: path.GetPath(), User: path.GetUser(), Detailed: true})
	if err != nil {
		return err
	}

	content := ContentOf(entry)
	req := &guestpb.Transfer{Target: path}
	return s.Download(ctx, target, content.route(), req, func(download *guestapi.Download) error {
		content.Body = download
		content.Length = download.Length
		return consume(content)
	})
}

// WriteContent writes a file at a path, or merges a directory into whatever is there.
func (s *Service) WriteContent(
	ctx context.Context, target sandboxes.Target, path *guestpb.Target, content Content,
) error {
	req := &guestpb.Transfer{Target: path, Mode: content.Mode}
	_, err := s.Upload(ctx, target, content.route(), req, content.Body, content.Length)
	return err
}
