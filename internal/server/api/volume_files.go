package api

import (
	"context"
	"net/http"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/volumes"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const volumeFilesPath = volumePath + "/files"

// VolumeFileRef names a file in a volume.
type VolumeFileRef struct {
	VolumeRef

	Path string `query:"path" required:"true" doc:"The path in the volume, starting from the volume's root directory"`
}

// target names the file for the volumes service, which changes files.
func (in VolumeFileRef) target(ctx context.Context) volumes.Target {
	return volumes.Target{Caller: caller(ctx), Ref: in.Volume, Path: in.Path}
}

// stored names the file for the history service, which reads files.
func (in VolumeFileRef) stored(ctx context.Context) history.Target {
	return history.Target{Caller: caller(ctx), Ref: in.Volume, Path: in.Path, InVolume: true}
}

type volumeFileModeInput struct {
	VolumeFileRef
	ModeQuery
}

func (s *server) addVolumeFileRoutes() {
	handle(s, s.statVolumeFile,
		newRoute("GET "+volumeFilesPath+"/stat", "stat-volume-file", "Describe a path in a volume"))
	handle(s, s.listVolumeFiles,
		newRoute("GET "+volumeFilesPath+"/list", "list-volume-files", "List a directory in a volume"))
	handleRaw(s, s.readVolumeFile, bytesType,
		newRoute("GET "+volumeFilesPath, "read-volume-file", "Read a file in a volume"))
	handleRaw(s, s.readVolumeDir, tarType,
		newRoute("GET "+volumeFilesPath+"/archive", "read-volume-folder",
			"Download a directory in a volume as a tar archive"))

	written := documentResponse[paddock.Entry](s, "OK", jsonType)
	handleRaw(s, s.writeVolumeFile, bytesType,
		newRoute("PUT "+volumeFilesPath, "write-volume-file",
			"Create or replace a file in a volume atomically, with its parent directories").
			withRawBody(bytesType).
			withResponse(http.StatusOK, written))
	handleRaw(s, s.writeVolumeDir, bytesType,
		newRoute("PUT "+volumeFilesPath+"/archive", "write-volume-folder",
			"Merge a plain or gzipped tar archive into a directory in a volume").
			withRawBody(tarType).
			withResponse(http.StatusOK, written))
	handle(s, s.makeVolumeDir,
		newRoute("POST "+volumeFilesPath+"/mkdir", "make-volume-folder", "Create a directory and its parents in a volume"))
	handle(s, s.chmodVolumeFile,
		newRoute("POST "+volumeFilesPath+"/chmod", "chmod-volume-file",
			"Set the permissions of a file or directory in a volume"))
	handle(s, s.moveVolumeFile,
		newRoute("POST "+volumeFilesPath+"/move", "move-volume-file", "Move a file or directory within a volume"))
	handle(s, s.removeVolumeFile,
		newRoute("DELETE "+volumeFilesPath, "remove-volume-file", "Remove a file or directory from a volume"))
}

func (s *server) statVolumeFile(ctx context.Context, in *VolumeFileRef) (*response[paddock.Entry], error) {
	return respondWith(s.statStored(ctx, in.stored(ctx)))
}

type listVolumeFilesInput struct {
	VolumeFileRef
	DirPaging
}

func (s *server) listVolumeFiles(ctx context.Context, in *listVolumeFilesInput) (*pageResponse[paddock.Entry], error) {
	return s.listStored(ctx, in.stored(ctx), in.DirPaging)
}

type readVolumeFileInput struct {
	VolumeFileRef
	ByteRange
}

func (s *server) readVolumeFile(w http.ResponseWriter, r *http.Request, in *readVolumeFileInput) error {
	ctx := r.Context()
	return s.readStored(ctx, w, in.stored(ctx), in.ByteRange)
}

func (s *server) readVolumeDir(w http.ResponseWriter, r *http.Request, in *VolumeFileRef) error {
	ctx := r.Context()
	return s.archiveStored(ctx, w, in.stored(ctx))
}

func (s *server) writeVolumeFile(w http.ResponseWriter, r *http.Request, in *volumeFileModeInput) error {
	ctx := r.Context()
	serveUpload(w, r, func() (paddock.Entry, error) {
		if err := s.Volumes.Write(ctx, in.target(ctx), in.Mode.value, r.Body, r.ContentLength); err != nil {
			return paddock.Entry{}, err
		}
		return s.statStored(ctx, in.stored(ctx))
	})
	return nil
}

func (s *server) writeVolumeDir(w http.ResponseWriter, r *http.Request, in *VolumeFileRef) error {
	ctx := r.Context()
	serveUpload(w, r, func() (paddock.Entry, error) {
		if err := s.Volumes.Unpack(ctx, in.target(ctx), r.Body); err != nil {
			return paddock.Entry{}, err
		}
		return s.statStored(ctx, in.stored(ctx))
	})
	return nil
}

func (s *server) makeVolumeDir(ctx context.Context, in *volumeFileModeInput) (*response[paddock.Entry], error) {
	if err := s.Volumes.Mkdir(ctx, in.target(ctx), in.Mode.value); err != nil {
		return nil, err
	}
	return respondWith(s.statStored(ctx, in.stored(ctx)))
}

func (s *server) chmodVolumeFile(ctx context.Context, in *volumeFileModeInput) (*response[paddock.Entry], error) {
	if err := s.Volumes.Chmod(ctx, in.target(ctx), in.Mode.value); err != nil {
		return nil, err
	}
	return respondWith(s.statStored(ctx, in.stored(ctx)))
}

type moveVolumeFileInput struct {
	VolumeFileRef
	MoveQuery
}

func (s *server) moveVolumeFile(ctx context.Context, in *moveVolumeFileInput) (*response[paddock.Entry], error) {
	if err := s.Volumes.Move(ctx, in.target(ctx), in.To, in.Overwrite); err != nil {
		return nil, err
	}
	moved := VolumeFileRef{VolumeRef: in.VolumeRef, Path: in.To}
	return respondWith(s.statStored(ctx, moved.stored(ctx)))
}

type removeVolumeFileInput struct {
	VolumeFileRef
	RecursiveQuery
}

func (s *server) removeVolumeFile(ctx context.Context, in *removeVolumeFileInput) (*none, error) {
	return nil, s.Volumes.Remove(ctx, in.target(ctx), in.Recursive)
}
