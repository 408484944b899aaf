package e2b

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const (
	// metadataPrefix begins the extended attributes that are a file's metadata.
	metadataPrefix = "e2b."
	// maxEntries bounds a listing, which E2B's protocol cannot page.
	maxEntries = 100_000
)

type (
	pathRequest struct {
		Path string `json:"path"`
	}
	listRequest struct {
		pathRequest
		Depth uint32 `json:"depth"`
	}
	moveRequest struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
	}
	entry struct {
		Name        string            `json:"name"`
		Type        string            `json:"type"`
		Path        string            `json:"path"`
		Size        int64             `json:"size,string"`
		Mode        uint32            `json:"mode"`
		Permissions string            `json:"permissions"`
		Owner       string            `json:"owner"`
		Group       string            `json:"group"`
		Modified    time.Time         `json:"modifiedTime,omitzero"`
		Target      string            `json:"symlinkTarget,omitempty"`
		IsLink      bool              `json:"isSymlink,omitempty"`
		Metadata    map[string]string `json:"metadata,omitempty"`
	}
	entryReply struct {
		Entry *entry `json:"entry"`
	}
	listReply struct {
		Entries []*entry `json:"entries"`
	}
)

func (s *server) filesystemRoutes() {
	const service = "/filesystem.Filesystem/"
	described := func(e *guestpb.Entry, err error) (*entryReply, error) { return &entryReply{entryOf(e)}, err }
	unary(s, service+"Stat", func(ctx context.Context, g guest, in *pathRequest) (*entryReply, error) {
		return described(s.Files.Stat(ctx, g.Target, g.file(in.Path)))
	})
	unary(s, service+"MakeDir", func(ctx context.Context, g guest, in *pathRequest) (*entryReply, error) {
		// Clients take "exists" for a folder that was there already.
		if e, err := s.Files.Stat(ctx, g.Target, g.file(in.Path)); err == nil && isFolder(e) {
			return nil, errdefs.New(errdefs.FileExists, "the folder %.200q exists", in.Path)
		} else if err == nil {
			return nil, errdefs.New(errdefs.Invalid, "%.200q exists, and is not a folder", in.Path).WithHint("remove it, or choose another name")
		}
		return described(s.Files.Mkdir(ctx, g.Target, &guestpb.ModeRequest{Target: g.file(in.Path)}))
	})
	unary(s, service+"Move", func(ctx context.Context, g guest, in *moveRequest) (*entryReply, error) {
		return described(s.Files.Move(ctx, g.Target, &guestpb.MoveRequest{Target: g.file(in.Source), To: []byte(fromHome(in.Destination)), Overwrite: true}))
	})
	unary(s, service+"Remove", func(ctx context.Context, g guest, in *pathRequest) (*none, error) {
		target := g.file(in.Path)
		if in.Path == "" {
			target.Path = nil // which is refused, and not taken for the home
		}
		err := s.Files.Remove(ctx, g.Target, &guestpb.RemoveRequest{Target: target, Recursive: true})
		if errdefs.Is(err, errdefs.FileNotFound) {
			err = nil
		}
		return &none{}, err
	})
	unary(s, service+"ListDir", s.listFolder)
}

func errTooManyEntries() error {
	return errdefs.New(errdefs.TooLarge, "there are more than %d entries", maxEntries).WithHint("list a part, or to a lesser depth")
}

func (s *server) listFolder(ctx context.Context, g guest, in *listRequest) (*listReply, error) {
	req := &guestpb.ReadDirRequest{Target: g.file(in.Path), Depth: int32(min(max(in.Depth, 1), math.MaxInt32)), Limit: largestPage}
	out := &listReply{[]*entry{}}
	// By pages and by bytes, since a guest may send any number of either.
	for pages, size := 0, 0; pages*largestPage < maxEntries && size < maxEntries<<10; pages++ {
		page, err := s.Files.List(ctx, g.Target, req)
		out.Entries = append(out.Entries, each(page.GetEntries(), entryOf)...)
		size = size + proto.Size(page)
		req.After = page.GetNext()
		if len(req.GetAfter()) == 0 {
			return out, err
		}
	}
	return nil, errTooManyEntries()
}

func isFolder(e *guestpb.Entry) bool {
	return cmp.Or(e.GetResolved(), e).GetType() == guestpb.FileType_FILE_TYPE_DIRECTORY
}

// entryOf gives a link its target's type. Clients drop an entry that has none, so all else is a file.
func entryOf(e *guestpb.Entry) *entry {
	name := path.Clean(string(e.GetPath()))
	final := cmp.Or(e.GetResolved(), e)
	out := &entry{
		Name: path.Base(name), Path: name, Type: "FILE_TYPE_FILE", Size: e.GetSize(), Mode: final.GetMode() & 0o777,
		Permissions: fs.FileMode(e.GetMode()).Perm().String(), Owner: e.GetOwner(), Group: e.GetGroup(), Metadata: metadataIn(e),
	}
	if e.GetModifiedAt().IsValid() {
		out.Modified = e.GetModifiedAt().AsTime()
	}
	if isFolder(e) {
		out.Type = "FILE_TYPE_DIRECTORY"
		out.Permissions = "d" + out.Permissions[1:]
	}
	out.IsLink = e.GetType() == guestpb.FileType_FILE_TYPE_SYMLINK
	if out.IsLink {
		out.Permissions = "L" + out.Permissions[1:]
		out.Target = cmp.Or(string(e.GetResolved().GetPath()), string(e.GetLinkTarget()))
		if !path.IsAbs(out.Target) {
			out.Target = path.Join(path.Dir(name), out.Target)
		}
	}
	return out
}

func metadataIn(e *guestpb.Entry) map[string]string {
	metadata := map[string]string{}
	for name, value := range e.GetAttributes() {
		if key, ok := strings.CutPrefix(name, metadataPrefix); ok {
			metadata[key] = value
		}
	}
	return metadata
}
