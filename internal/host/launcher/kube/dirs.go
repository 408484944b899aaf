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
	"github.com/paddock-run/paddock/internal/sys/relay"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// localPath returns the path of the server's copy of a directory.
func (l *Launcher) localPath(dir launcher.Dir) string {
	return filepath.Join(l.options.Dir, dir.Kind, dir.Name)
}

// dirURL returns the URL of a pod's copy of a directory.
func dirURL(id string, dir launcher.Dir) string {
	return podURL(id, path.Join(pod.RouteDirs, dir.Kind, dir.Name))
}

// SendDir implements launcher.Remote.
func (l *Launcher) SendDir(ctx context.Context, id string, dir launcher.Dir) error {
	return upload(ctx, l.podClient, podPeer, dirURL(id, dir), l.localPath(dir))
}

// FetchDir implements launcher.Remote. The pod is told which files the server has, and sends only the others.
func (l *Launcher) FetchDir(ctx context.Context, id string, dir launcher.Dir, limit int64, leave ...string) error {
	target := l.localPath(dir)
	body, err := rpc.PostJSON(ctx, l.podClient, podPeer, dirURL(id, dir), dirstream.Stamps(target, leave...))
	if err != nil {
		return notFoundAsNotExist(err)
	}
	defer body.Close()

	err = dirstream.Receive(body, target, limit, leave...)
	_, isLocalFailure := errors.AsType[*fs.PathError](err)
	if err == nil || isLocalFailure || errors.Is(err, dirstream.ErrMalformed) {
		return err
	}
	// Any other error means that the stream broke off.
	return rpc.NoAnswerError(podPeer, err)
}

// RemoveDir implements launcher.Remote.
func (l *Launcher) RemoveDir(ctx context.Context, id string, dir launcher.Dir) error {
	return send(ctx, l.podClient, podPeer, http.MethodDelete, dirURL(id, dir), nil)
}

// VolumeStamp implements launcher.Remote.
func (l *Launcher) VolumeStamp(ctx context.Context, id, volume string) (dirstream.Stamp, error) {
	ctx, cancel := context.WithTimeout(ctx, podCallTimeout)
	defer cancel()
	stamp, err := rpc.CallJSON[dirstream.Stamp](ctx, l.podClient, podPeer, podURL(id, pod.RouteVolumeStamp), volume)
	return stamp, notFoundAsNotExist(err)
}

// send makes a request whose reply has no content. peer names the other side in errors.
func send(ctx context.Context, client *http.Client, peer, method, url string, body io.Reader) error {
	reply, err := rpc.Do(ctx, client, peer, method, url, body)
	if err != nil {
		return err
	}
	_ = reply.Close()
	return nil
}

// upload streams the file or directory at source to url.
func upload(ctx context.Context, client *http.Client, peer, url, source string) error {
	produce := func(w io.Writer) error { return dirstream.Send(w, source, nil) }
	consume := func(r io.Reader) error { return send(ctx, client, peer, http.MethodPut, url, r) }
	return relay.Pipe(produce, consume)
}

func notFoundAsNotExist(err error) error {
	if errdefs.Is(err, errdefs.NotFound) {
		return fs.ErrNotExist
	}
	return err
}
