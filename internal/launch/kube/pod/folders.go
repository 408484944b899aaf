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

	"github.com/paddock-run/paddock/internal/audit/journal"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/folder"
	"github.com/paddock-run/paddock/internal/launch"
	"github.com/paddock-run/paddock/internal/rpc"
	"github.com/paddock-run/paddock/internal/volume"
)

func (p *pod) folderRoutes(mux *http.ServeMux) {
	for _, kind := range []string{launch.Captures, launch.Volumes} {
		route := func(method string, fn func(w io.Writer, body io.Reader, dir string) error) {
			mux.Handle(method+" "+RouteFolders+"/"+kind+"/{name}", rpc.Stream(func(w io.Writer, r *http.Request) error {
				return word(fn(w, r.Body, filepath.Join(p.Dir, kind, filepath.Base(r.PathValue("name")))))
			}))
		}
		route(http.MethodPut, func(_ io.Writer, body io.Reader, dir string) error { return folder.Receive(body, dir, math.MaxInt64) })
		route(http.MethodDelete, func(_ io.Writer, _ io.Reader, dir string) error { return os.RemoveAll(dir) })
		route(http.MethodPost, func(w io.Writer, body io.Reader, dir string) error { return send(w, body, kind, dir) })
	}
	mux.Handle(http.MethodDelete+" "+path.Join(RouteFolders, launch.Journal.Kind, launch.Journal.Name), rpc.Stream(func(io.Writer, *http.Request) error {
		return os.RemoveAll(filepath.Join(p.Dir, "runners", p.id, journal.Dir))
	}))
	mux.Handle(RouteTouched, rpc.Answer(func(_ context.Context, id string) (folder.Stamp, error) {
		info, err := volume.Touched(filepath.Join(p.Dir, launch.Volumes, filepath.Base(id)))
		if err != nil {
			return folder.Stamp{}, word(err)
		}
		return folder.StampOf(info), nil
	}))
}

func send(w io.Writer, request io.Reader, kind, dir string) error {
	var has map[string]folder.Stamp
	if err := json.NewDecoder(request).Decode(&has); err != nil {
		return err
	}
	if kind == launch.Volumes {
		held, err := volume.HoldContent(dir)
		if err != nil {
			return err
		}
		defer held.Close()
	}
	return folder.Send(w, dir, has)
}

func word(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.NotFound, "%v", err)
	case fault.OutOfSpace(err):
		return fault.New(fault.StorageFull, "the node's disk has no room for the sandbox's state").Next("free some space there")
	}
	return err
}
