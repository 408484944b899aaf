package api

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const volumePath = "/v1/volumes/{volume}"

type (
	// InVolume is the path of a call about one volume.
	InVolume struct {
		Volume string `path:"volume" doc:"An ID or a name"`
	}
	createVolumeInput struct{ Body paddock.VolumeRequest }
	resizeVolumeInput struct {
		InVolume

		Body paddock.ResizeRequest
	}
	// AtVolumePath is a call about a file in a volume.
	AtVolumePath struct {
		InVolume

		Path string `query:"path" required:"true" doc:"It starts from the volume's top folder"`
	}
	readVolumeInput struct {
		AtVolumePath
		Part
	}
	listVolumeInput struct {
		AtVolumePath
		Listing
	}
	volumeModeInput struct {
		AtVolumePath

		Mode mode `query:"mode" doc:"In octal"`
	}
	volumeMoveInput struct {
		AtVolumePath

		To        string `query:"to" required:"true"`
		Overwrite bool   `query:"overwrite"`
	}
	volumeRemoveInput struct {
		AtVolumePath

		Recursive bool `query:"recursive"`
	}
)

func (in AtVolumePath) target(ctx context.Context) volumes.Target {
	return volumes.Target{Caller: caller(ctx), Ref: in.Volume, Path: in.Path}
}

func (in AtVolumePath) stored(ctx context.Context) history.Target {
	return history.Target{Caller: caller(ctx), Ref: in.Volume, Path: in.Path, InVolume: true}
}

func (s *server) volumeRoutes() {
	create := operation("POST /v1/volumes", "create-volume", "Create a volume")
	create.DefaultStatus = http.StatusCreated
	handle(s, create, func(ctx context.Context, in *createVolumeInput) (*reply[paddock.Volume], error) {
		return answer(volumeInfo)(s.Volumes.Create(ctx, caller(ctx), volumes.Request{Name: in.Body.Name, Size: int64(in.Body.Size), From: in.Body.From}))
	})
	handle(s, operation("GET /v1/volumes", "list-volumes", "List the team's volumes, oldest first"),
		func(ctx context.Context, in *Paging) (*reply[paddock.Page[paddock.Volume]], error) {
			return pageOf(*in, func(page database.Page) ([]*volumes.Status, error) { return s.Volumes.List(ctx, caller(ctx), page) },
				func(v *volumes.Status) (time.Time, string) { return v.CreatedAt, v.ID }, volumeInfo)
		})
	handle(s, operation("GET "+volumePath, "get-volume", "Show a volume"), func(ctx context.Context, in *InVolume) (*reply[paddock.Volume], error) {
		return answer(volumeInfo)(s.Volumes.Get(ctx, caller(ctx), in.Volume))
	})
	handle(s, operation("PATCH "+volumePath, "resize-volume", "Set a volume's limit"), func(ctx context.Context, in *resizeVolumeInput) (*reply[paddock.Volume], error) {
		return answer(volumeInfo)(s.Volumes.Resize(ctx, caller(ctx), in.Volume, int64(in.Body.Size)))
	})
	handle(s, operation("DELETE "+volumePath, "delete-volume", "Delete a volume that no sandbox has"), func(ctx context.Context, in *InVolume) (*struct{}, error) {
		return nil, s.Volumes.Delete(ctx, caller(ctx), in.Volume)
	})
	s.volumeReadRoutes()
	s.volumeWriteRoutes()
}

func (s *server) volumeReadRoutes() {
	const files = "GET " + volumePath + "/files"
	handle(s, operation(files+"/stat", "stat-volume-file", "Describe a path in a volume"), func(ctx context.Context, in *AtVolumePath) (*reply[paddock.Entry], error) {
		return answer(entry)(s.History.Stat(ctx, in.stored(ctx)))
	})
	handle(s, operation(files+"/list", "list-volume-files", "List a folder in a volume"), func(ctx context.Context, in *listVolumeInput) (*reply[paddock.Page[paddock.Entry]], error) {
		return s.listStored(ctx, in.stored(ctx), in.Listing)
	})
	handleStream(s, operation(files, "read-volume-file", "Read a file in a volume"), bytesType, func(w http.ResponseWriter, r *http.Request, in *readVolumeInput) error {
		return s.readStored(r.Context(), w, in.stored(r.Context()), in.Part)
	})
	handleStream(s, operation(files+"/archive", "read-volume-folder", "Read what a folder in a volume holds, as a tar archive"), tarType,
		func(w http.ResponseWriter, r *http.Request, in *AtVolumePath) error {
			out := &attachment{w: w}
			return out.end(s.History.Archive(r.Context(), in.stored(r.Context()), out))
		})
}

func (s *server) volumeWriteRoutes() {
	const files = volumePath + "/files"
	// written describes what a change has left at a path.
	written := func(ctx context.Context, at AtVolumePath, err error) (*reply[paddock.Entry], error) {
		if err != nil {
			return nil, err
		}
		return answer(entry)(s.History.Stat(ctx, at.stored(ctx)))
	}
	upload := func(w http.ResponseWriter, r *http.Request, at AtVolumePath, write func(context.Context, io.Reader) error) error {
		return receive(w, r, func() (any, error) {
			res, err := written(r.Context(), at, write(r.Context(), r.Body))
			if err != nil {
				return nil, err
			}
			return res.Body, nil
		})
	}
	handleStream(s, s.uploadOperation("PUT "+files, "write-volume-file", "Replace a file in a volume at once, and make its parents", bytesType), bytesType,
		func(w http.ResponseWriter, r *http.Request, in *volumeModeInput) error {
			return upload(w, r, in.AtVolumePath, func(ctx context.Context, body io.Reader) error {
				return s.Volumes.Write(ctx, in.target(ctx), in.Mode.value, body, r.ContentLength)
			})
		})
	handleStream(s, s.uploadOperation("PUT "+files+"/archive", "write-volume-folder", "Merge a tar archive, plain or gzipped, into a folder in a volume", tarType), bytesType,
		func(w http.ResponseWriter, r *http.Request, in *AtVolumePath) error {
			return upload(w, r, *in, func(ctx context.Context, body io.Reader) error { return s.Volumes.Unpack(ctx, in.target(ctx), body) })
		})
	handle(s, operation("POST "+files+"/mkdir", "make-volume-folder", "Make a folder in a volume, and its parents"),
		func(ctx context.Context, in *volumeModeInput) (*reply[paddock.Entry], error) {
			return written(ctx, in.AtVolumePath, s.Volumes.Mkdir(ctx, in.target(ctx), in.Mode.value))
		})
	handle(s, operation("POST "+files+"/chmod", "chmod-volume-file", "Set permissions in a volume"),
		func(ctx context.Context, in *volumeModeInput) (*reply[paddock.Entry], error) {
			return written(ctx, in.AtVolumePath, s.Volumes.Chmod(ctx, in.target(ctx), in.Mode.value))
		})
	handle(s, operation("POST "+files+"/move", "move-volume-file", "Move a file or folder within a volume"),
		func(ctx context.Context, in *volumeMoveInput) (*reply[paddock.Entry], error) {
			return written(ctx, AtVolumePath{InVolume: in.InVolume, Path: in.To}, s.Volumes.Move(ctx, in.target(ctx), in.To, in.Overwrite))
		})
	handle(s, operation("DELETE "+files, "remove-volume-file", "Remove a file or folder from a volume"), func(ctx context.Context, in *volumeRemoveInput) (*struct{}, error) {
		return nil, s.Volumes.Remove(ctx, in.target(ctx), in.Recursive)
	})
}

func volumeInfo(v *volumes.Status) paddock.Volume {
	return paddock.Volume{
		ID: v.ID, Name: v.Name, Size: paddock.Size(v.Size), Used: paddock.Size(v.Stored.Size), Files: v.Stored.Files - 1, StoredAt: v.Stored.CreatedAt, Unsaved: v.Unsaved,
		Parent: v.Parent, BranchOf: v.Sandbox, Sandboxes: each(v.Sandboxes, func(box *sandbox.Sandbox) string { return box.ID }), CreatedAt: v.CreatedAt,
	}
}

func mountInfo(m sandbox.Mount) paddock.Mount {
	return paddock.Mount{Volume: cmp.Or(m.Name, m.Volume), Path: m.Path, ReadOnly: m.ReadOnly}
}
