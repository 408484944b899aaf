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

// Parcel is a file, or a folder as a tar archive, on its way from one place to another.
type Parcel struct {
	Folder bool
	Mode   *uint32
	Body   io.Reader
	// Length is -1 if it is not known.
	Length int64
}

func (p Parcel) route() string {
	if p.Folder {
		return guestapi.ArchivePath
	}
	return guestapi.FilePath
}

// Describe returns a parcel, with no body yet, of what an entry is or leads to.
func Describe(entry *guestpb.Entry) Parcel {
	entry = cmp.Or(entry.GetResolved(), entry)
	if entry.GetType() == guestpb.FileType_FILE_TYPE_DIRECTORY {
		return Parcel{Folder: true, Length: -1}
	}
	return Parcel{Mode: new(entry.GetMode() & 0o777), Length: -1}
}

// At names a path as a command that ran in cwd would.
func At(cwd, name, user string) *guestpb.Target {
	if cwd != "" && !strings.HasPrefix(name, "/") && name != "~" && !strings.HasPrefix(name, "~/") {
		name = cwd + "/" + name
	}
	return &guestpb.Target{Path: []byte(name), User: user}
}

// Fetch passes fn whatever is at a path.
func (s *Service) Fetch(ctx context.Context, t sandboxes.Target, path *guestpb.Target, fn func(Parcel) error) error {
	entry, err := s.Stat(ctx, t, &guestpb.Target{Path: path.GetPath(), User: path.GetUser(), Detailed: true})
	if err != nil {
		return err
	}
	p := Describe(entry)
	return s.Download(ctx, t, p.route(), &guestpb.Transfer{Target: path}, func(download *guestapi.Download) error {
		p.Body = download
		p.Length = download.Length
		return fn(p)
	})
}

// Deliver writes a file, or merges a folder.
func (s *Service) Deliver(ctx context.Context, t sandboxes.Target, path *guestpb.Target, p Parcel) error {
	_, err := s.Upload(ctx, t, p.route(), &guestpb.Transfer{Target: path, Mode: p.Mode}, p.Body, p.Length)
	return err
}
