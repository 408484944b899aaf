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

// Content is a file, or a folder as a tar archive, on its way from one place to another.
type Content struct {
	IsDirectory bool
	Mode        *uint32
	Body        io.Reader
	// Length is -1 if it is not known.
	Length int64
}

func (p Content) route() string {
	if p.IsDirectory {
		return guestapi.ArchivePath
	}
	return guestapi.FilePath
}

// ContentOf returns a parcel, with no body yet, of what an entry is or leads to.
func ContentOf(entry *guestpb.Entry) Content {
	entry = cmp.Or(entry.GetResolved(), entry)
	if entry.GetType() == guestpb.FileType_FILE_TYPE_DIRECTORY {
		return Content{IsDirectory: true, Length: -1}
	}
	return Content{Mode: new(entry.GetMode() & 0o777), Length: -1}
}

// RelativeTo names a path as a command that ran in cwd would.
func RelativeTo(cwd, name, user string) *guestpb.Target {
	if cwd != "" && !strings.HasPrefix(name, "/") && name != "~" && !strings.HasPrefix(name, "~/") {
		name = cwd + "/" + name
	}
	return &guestpb.Target{Path: []byte(name), User: user}
}

// ReadContent passes fn whatever is at a path.
func (s *Service) ReadContent(ctx context.Context, t sandboxes.Target, path *guestpb.Target, fn func(Content) error) error {
	entry, err := s.Stat(ctx, t, &guestpb.Target{Path: path.GetPath(), User: path.GetUser(), Detailed: true})
	if err != nil {
		return err
	}
	p := ContentOf(entry)
	return s.Download(ctx, t, p.route(), &guestpb.Transfer{Target: path}, func(download *guestapi.Download) error {
		p.Body = download
		p.Length = download.Length
		return fn(p)
	})
}

// WriteContent writes a file, or merges a folder.
func (s *Service) WriteContent(ctx context.Context, t sandboxes.Target, path *guestpb.Target, p Content) error {
	_, err := s.Upload(ctx, t, p.route(), &guestpb.Transfer{Target: path, Mode: p.Mode}, p.Body, p.Length)
	return err
}
