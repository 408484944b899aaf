package kube

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"path"
	"path/filepath"
	"sync"
	"time"

	status "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/node"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// stockTimeout allows for the largest template, from the storage to a node.
const stockTimeout = 30 * time.Minute

// part is something that a pod needs of its node's cache. provide returns control's copy.
type part struct {
	name    string
	provide func() (string, error)
}

func (l *Launcher) parts(spec launcher.Spec, runtime unpacked.Runtime) (parts []part) {
	for _, program := range []string{runtime.Runsc, runtime.BootImage, runtime.Runner} {
		dir := filepath.Dir(program)
		parts = append(parts, part{filepath.Base(dir), func() (string, error) { return dir, nil }})
	}
	if host := l.options.Host; spec.Image != "" {
		parts = append(parts, part{l.imagePart(spec.Image), func() (string, error) {
			err := host.ProvideImage(spec.Image)
			file, _ := host.Images().Find(spec.Image)
			return file, err
		}})
	}
	return parts
}

func (l *Launcher) imagePart(digest string) string {
	return filepath.Base(l.options.Host.Images().ImagePath(digest))
}

// identifyNodes makes the Secret that the nodes' caches wait for.
func (l *Launcher) identifyNodes(ctx context.Context) error {
	secret, err := l.secret(l.name+"-node", mtls.Node, ownedBy("PodTemplate", l.templates[string(sandbox.GVisor)]))
	if err == nil {
		err = l.api.create(ctx, "secrets", secret)
	}
	if status.IsAlreadyExists(err) {
		return nil
	}
	return blame("make the nodes' identity", err)
}

func (l *Launcher) dialNode(ctx context.Context, address string) (net.Conn, error) {
	return l.identity.Dial(ctx, address, mtls.Node)
}

// caches returns the address of each node's, by the node's name.
func (l *Launcher) caches() map[string]string {
	addresses := map[string]string{}
	for _, p := range l.api.withRole(roleNode) {
		if p.Status.PodIP != "" && p.DeletionTimestamp == nil {
			addresses[p.Spec.NodeName] = addressOf(p)
		}
	}
	return addresses
}

// stock returns when a node has some parts. A transfer goes on if its caller does not wait, so that the next try finds it done.
func (l *Launcher) stock(ctx context.Context, nodeName string, parts []part) error {
	for _, part := range parts {
		select {
		case result := <-l.stocking.DoChan(nodeName+" "+part.name, func() (any, error) { return nil, l.stockOne(context.WithoutCancel(ctx), nodeName, part) }):
			if result.Err != nil {
				return result.Err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (l *Launcher) stockOne(ctx context.Context, nodeName string, part part) error {
	ctx, cancel := context.WithTimeout(ctx, stockTimeout)
	defer cancel()
	whom := "the cache of the node " + nodeName
	// Its own pod may be starting, as on a new node or in an upgrade.
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		address := l.caches()[nodeName]
		url := "https://" + path.Join(address, node.RouteParts, part.name)
		var err error = errdefs.New(errdefs.Unavailable, "%s does not run", whom).WithHint("check Paddock's DaemonSet")
		if address != "" {
			limited, cancel := context.WithTimeout(ctx, apiTimeout)
			err = absent(call(limited, l.nodes, whom, http.MethodGet, url, nil))
			cancel()
		}
		if errors.Is(err, fs.ErrNotExist) {
			from, provideErr := part.provide()
			if provideErr != nil {
				return provideErr
			}
			err = put(ctx, l.nodes, whom, url, from)
		}
		if !errdefs.Is(err, errdefs.Unavailable) || time.Since(began) > l.options.StartTimeout {
			return err
		}
	}
}

// Forget has the nodes evict an image, once no pod runs it. One that is away keeps it until it needs the room.
func (l *Launcher) Forget(digest string) {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	var all sync.WaitGroup
	defer all.Wait()
	for name, address := range l.caches() {
		all.Go(func() {
			if err := call(ctx, l.nodes, name, http.MethodDelete, "https://"+path.Join(address, node.RouteParts, l.imagePart(digest)), nil); err != nil {
				slog.Warn("cannot remove an image from a node", "image", digest, "error", err)
			}
		})
	}
}
