package pod

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

func (p *pod) folderRoutes(mux *http.ServeMux) {
	for _, kind := range []string{launcher.Captures, launcher.Volumes} {
		route := func(method string, fn func(w io.Writer, body io.Reader, dir string) error) {
			mux.Handle(method+" "+RouteFolders+"/"+kind+"/{name}", rpc.StreamHandler(func(w io.Writer, r *http.Request) error {
				return word(fn(w, r.Body, filepath.Join(p.Dir, kind, filepath.Base(r.PathValue("name")))))
			}))
		}
		route(http.MethodPut, func(_ io.Writer, body io.Reader, dir string) error {
			return dirstream.Receive(body, dir, math.MaxInt64)
		})
		route(http.MethodDelete, func(_ io.Writer, _ io.Reader, dir string) error { return os.RemoveAll(dir) })
		route(http.MethodPost, func(w io.Writer, body io.Reader, dir string) error { return send(w, body, kind, dir) })
	}
	mux.Handle(http.MethodDelete+" "+path.Join(RouteFolders, launcher.Journal.Kind, launcher.Journal.Name), rpc.StreamHandler(func(io.Writer, *http.Request) error {
		return os.RemoveAll(filepath.Join(p.Dir, "runners", p.id, journal.Dir))
	}))
	mux.Handle(RouteTouched, rpc.JSONHandler(func(_ context.Context, id string) (dirstream.Stamp, error) {
		info, err := volume.Touched(filepath.Join(p.Dir, launcher.Volumes, filepath.Base(id)))
		if err != nil {
			return dirstream.Stamp{}, word(err)
		}
		return dirstream.StampOf(info), nil
	}))
}

func send(w io.Writer, request io.Reader, kind, dir string) error {
	var has map[string]dirstream.Stamp
	if err := json.NewDecoder(request).Decode(&has); err != nil {
		return err
	}
	if kind == launcher.Volumes {
		held, err := volume.HoldContent(dir)
		if err != nil {
			return err
		}
		defer held.Close()
	}
	return dirstream.Send(w, dir, has)
}

func word(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errdefs.New(errdefs.NotFound, "%v", err)
	case errdefs.IsOutOfSpace(err):
		return errdefs.New(errdefs.StorageFull, "the node's disk has no room for the sandbox's state").WithHint("free some space there")
	}
	return err
}
