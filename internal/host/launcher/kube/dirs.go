package kube

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

func (l *Launcher) places(id string, f launcher.Folder) (dir, url string) {
	return filepath.Join(l.options.Dir, f.Kind, f.Name), urlOf(id, path.Join(pod.RouteFolders, f.Kind, f.Name))
}

// call is for a reply that says nothing.
func call(ctx context.Context, client *http.Client, whom, method, url string, request io.Reader) error {
	body, err := rpc.Do(ctx, client, whom, method, url, request)
	if err != nil {
		return err
	}
	return body.Close()
}

func put(ctx context.Context, client *http.Client, whom, url, from string) error {
	return image.Pipe(func(w io.Writer) error { return dirstream.Send(w, from, nil) },
		func(r io.Reader) error { return call(ctx, client, whom, http.MethodPut, url, r) })
}

func absent(err error) error {
	if errdefs.Is(err, errdefs.NotFound) {
		return fs.ErrNotExist
	}
	return err
}

// Send implements launch.Remote.
func (l *Launcher) Send(ctx context.Context, id string, f launcher.Folder) error {
	dir, url := l.places(id, f)
	return put(ctx, l.pods, thePod, url, dir)
}

// Fetch implements launch.Remote.
func (l *Launcher) Fetch(ctx context.Context, id string, f launcher.Folder, limit int64) error {
	dir, url := l.places(id, f)
	body, err := rpc.PostJSON(ctx, l.pods, thePod, url, dirstream.Stamps(dir))
	if err != nil {
		return absent(err)
	}
	defer body.Close()
	err = dirstream.Receive(body, dir, limit)
	if _, own := errors.AsType[*fs.PathError](err); err == nil || own || errors.Is(err, dirstream.ErrMalformed) {
		return err
	}
	return rpc.NoAnswerError(thePod, err)
}

// Drop implements launch.Remote.
func (l *Launcher) Drop(ctx context.Context, id string, f launcher.Folder) error {
	_, url := l.places(id, f)
	return call(ctx, l.pods, thePod, http.MethodDelete, url, nil)
}

// Touched implements launch.Remote.
func (l *Launcher) Touched(ctx context.Context, id, volume string) (dirstream.Stamp, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	stamp, err := rpc.CallJSON[dirstream.Stamp](ctx, l.pods, thePod, urlOf(id, pod.RouteTouched), volume)
	return stamp, absent(err)
}
