package api

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const filesPath = sandboxPath + "/files"

// FileRef names a file in a sandbox. The file's path is in the query, where any bytes can be percent-encoded.
type FileRef struct {
	SandboxRef

	Path string `query:"path" required:"true" doc:"The path in the sandbox. A relative path or ~ starts from the user's home directory."`
	User string `query:"user" maxLength:"128" doc:"The user whose permissions apply. The default is the template's user."`
}

func (in FileRef) file() *guestpb.Target {
	return &guestpb.Target{Path: []byte(in.Path), User: strings.ToValidUTF8(in.User, "?")}
}

// ModeQuery gives a file's permissions.
type ModeQuery struct {
	Mode optionalMode `query:"mode" doc:"The permission bits, in octal"`
}

// MoveQuery gives the destination of a move.
type MoveQuery struct {
	To        string `query:"to" required:"true" doc:"The new path"`
	Overwrite bool   `query:"overwrite" doc:"Replaces the destination if it exists"`
}

// RecursiveQuery says whether a request includes everything below a directory.
type RecursiveQuery struct {
	Recursive bool `query:"recursive" doc:"Includes everything below a directory"`
}

type fileModeInput struct {
	FileRef
	ModeQuery
}

type recursiveFileInput struct {
	FileRef
	RecursiveQuery
}

func (s *server) addFileRoutes() {
	handle(s, s.statFile,
		newRoute("GET "+filesPath+"/stat", "stat-file", "Describe a file, directory or symbolic link"))
	handle(s, s.listFiles,
		newRoute("GET "+filesPath+"/list", "list-files", "List a directory"))
	handle(s, s.makeDir,
		newRoute("POST "+filesPath+"/mkdir", "make-folder", "Create a directory and its parents"))
	handle(s, s.chmodFile,
		newRoute("POST "+filesPath+"/chmod", "chmod-file", "Set the permissions of a file or directory"))
	handle(s, s.moveFile,
		newRoute("POST "+filesPath+"/move", "move-file", "Move a file or directory"))
	handle(s, s.removeFile,
		newRoute("DELETE "+filesPath, "remove-file", "Remove a file or directory"))
}

func (s *server) statFile(ctx context.Context, in *FileRef) (*response[paddock.Entry], error) {
	entry, err := s.Files.Stat(ctx, in.target(ctx), in.file())
	return respond(entryInfo, entry, err)
}

type listFilesInput struct {
	FileRef
	Paging

	Depth int32 `query:"depth" default:"1" minimum:"1" doc:"How many levels of directories to list"`
}

func (s *server) listFiles(ctx context.Context, in *listFilesInput) (*pageResponse[paddock.Entry], error) {
	after, err := in.position()
	if err != nil {
		return nil, err
	}
	req := &guestpb.ReadDirRequest{Target: in.file(), Depth: in.Depth, Limit: int32(in.Limit), After: after}
	listing, err := s.Files.List(ctx, in.target(ctx), req)
	return respond(listingPage, listing, err)
}

func (s *server) makeDir(ctx context.Context, in *fileModeInput) (*response[paddock.Entry], error) {
	entry, err := s.Files.Mkdir(ctx, in.target(ctx), &guestpb.ModeRequest{Target: in.file(), Mode: in.Mode.value})
	return respond(entryInfo, entry, err)
}

func (s *server) chmodFile(ctx context.Context, in *fileModeInput) (*response[paddock.Entry], error) {
	entry, err := s.Files.Chmod(ctx, in.target(ctx), &guestpb.ModeRequest{Target: in.file(), Mode: in.Mode.value})
	return respond(entryInfo, entry, err)
}

type moveFileInput struct {
	FileRef
	MoveQuery
}

func (s *server) moveFile(ctx context.Context, in *moveFileInput) (*response[paddock.Entry], error) {
	req := &guestpb.MoveRequest{Target: in.file(), To: []byte(in.To), Overwrite: in.Overwrite}
	entry, err := s.Files.Move(ctx, in.target(ctx), req)
	return respond(entryInfo, entry, err)
}

func (s *server) removeFile(ctx context.Context, in *recursiveFileInput) (*none, error) {
	return nil, s.Files.Remove(ctx, in.target(ctx), &guestpb.RemoveRequest{Target: in.file(), Recursive: in.Recursive})
}

func listingPage(listing *guestpb.ReadDirResponse) paddock.Page[paddock.Entry] {
	return paddock.Page[paddock.Entry]{
		Items:      convertAll(listing.GetEntries(), entryInfo),
		NextCursor: encodeCursor(listing.GetNext()),
	}
}

var entryTypes = map[guestpb.FileType]string{
	guestpb.FileType_FILE_TYPE_FILE:      paddock.TypeFile,
	guestpb.FileType_FILE_TYPE_DIRECTORY: paddock.TypeDirectory,
	guestpb.FileType_FILE_TYPE_SYMLINK:   paddock.TypeSymlink,
}

func entryInfo(entry *guestpb.Entry) paddock.Entry {
	return paddock.Entry{
		Name:       path.Base(string(entry.GetPath())),
		Path:       string(entry.GetPath()),
		RawPath:    rawPathUnlessUTF8(entry.GetPath()),
		Type:       cmp.Or(entryTypes[entry.GetType()], paddock.TypeOther),
		Size:       entry.GetSize(),
		Mode:       paddock.Mode(entry.GetMode() & 0o7777),
		Owner:      entry.GetOwner(),
		Group:      entry.GetGroup(),
		ModifiedAt: guestTime(entry.GetModifiedAt()),
		LinkTarget: string(entry.GetLinkTarget()),
	}
}
