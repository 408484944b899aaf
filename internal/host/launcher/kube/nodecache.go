package kube

import (
	"context"
	"log/slog"
	"net/http"
	"path"
	"path/filepath"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/node"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

const (
	// uploadTimeout allows for fetching the largest template from storage and sending it to a node.
	uploadTimeout = 30 * time.Minute
	// nodeRetryInterval is the wait between two attempts to reach a node's cache.
	nodeRetryInterval = 200 * time.Millisecond
)

// part is a file or directory that a pod needs from its node's cache.
type part struct {
	name string
	// localPath makes sure that the server has the part, and returns its path. It is only called if a node lacks the
	// part.
	localPath func() (string, error)
}

// partsFor lists the parts that a runner needs.
func (l *Launcher) partsFor(spec launcher.Spec, runtime unpacked.Runtime) []part {
	var parts []part
	for _, program := range []string{runtime.Runsc, runtime.BootImage, runtime.Runner} {
		dir := filepath.Dir(program)
		parts = append(parts, part{name: filepath.Base(dir), localPath: func() (string, error) { return dir, nil }})
	}
	if spec.Image != "" {
		localPath := func() (string, error) { return l.localImagePath(spec.Image) }
		parts = append(parts, part{name: l.imagePartName(spec.Image), localPath: localPath})
	}
	return parts
}

func (l *Launcher) imagePartName(digest string) string {
	return filepath.Base(l.options.Host.Images().ImagePath(digest))
}

func (l *Launcher) localImagePath(digest string) (string, error) {
	if err := l.options.Host.EnsureImage(digest); err != nil {
		return "", err
	}
	file, _ := l.options.Host.Images().Find(digest)
	return file, nil
}

// createNodeIdentity creates the Secret without which the pods of the nodes' caches cannot start, unless it exists.
func (l *Launcher) createNodeIdentity(ctx context.Context) error {
	const operation = "create the nodes' identity"
	owner := ownedBy("PodTemplate", l.templates[kindGVisor])
	secret, err := l.newIdentitySecret(l.installation+"-node", mtls.Node, owner)
	if err != nil {
		return apiError(operation, err)
	}
	if err := l.api.create(ctx, "secrets", secret); err != nil && !apierrors.IsAlreadyExists(err) {
		return apiError(operation, err)
	}
	return nil
}

// cacheAddresses returns the address of each node's cache, by the name of the node.
func (l *Launcher) cacheAddresses() map[string]string {
	addresses := map[string]string{}
	for _, p := range l.api.watchedPods(roleNode) {
		if p.Status.PodIP != "" && p.DeletionTimestamp == nil {
			addresses[p.Spec.NodeName] = podAddress(p)
		}
	}
	return addresses
}

func partURL(cacheAddress, name string) string {
	return "https://" + path.Join(cacheAddress, node.RouteParts, name)
}

// ensureParts returns when a node's cache has all the parts. An upload continues even if ctx is canceled, so that the
// next attempt finds it finished.
func (l *Launcher) ensureParts(ctx context.Context, nodeName string, parts []part) error {
	for _, part := range parts {
		done := l.uploads.DoChan(nodeName+" "+part.name, func() (any, error) {
			return nil, l.ensurePart(context.WithoutCancel(ctx), nodeName, part)
		})
		select {
		case result := <-done:
			if result.Err != nil {
				return result.Err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// ensurePart uploads a part to a node's cache unless the cache has it. It retries while the cache is unavailable,
// because the cache's own pod may still be starting, as on a new node or during an upgrade.
func (l *Launcher) ensurePart(ctx context.Context, nodeName string, part part) error {
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()

	start := time.Now()
	for {
		retryable, err := l.tryEnsurePart(ctx, nodeName, part)
		if !retryable || time.Since(start) > l.options.StartTimeout {
			return err
		}
		time.Sleep(nodeRetryInterval)
	}
}

func (l *Launcher) tryEnsurePart(ctx context.Context, nodeName string, part part) (retryable bool, err error) {
	peer := "the cache of the node " + nodeName
	address, ok := l.cacheAddresses()[nodeName]
	if !ok {
		return true, errdefs.New(errdefs.Unavailable, "%s is not running", peer).WithHint("check Paddock's DaemonSet")
	}
	url := partURL(address, part.name)

	checkCtx, cancel := context.WithTimeout(ctx, apiTimeout)
	err = send(checkCtx, l.nodeClient, peer, http.MethodGet, url, nil)
	cancel()
	if !errdefs.Is(err, errdefs.NotFound) {
		return errdefs.Is(err, errdefs.Unavailable), err
	}

	source, err := part.localPath()
	if err != nil {
		return false, err
	}
	err = upload(ctx, l.nodeClient, peer, url, source)
	return errdefs.Is(err, errdefs.Unavailable), err
}

// EvictImage tells every node to evict an image as soon as no pod uses it. A node that cannot be reached keeps the
// image until it needs the space.
func (l *Launcher) EvictImage(digest string) {
	ctx, cancel := context.WithTimeout(context.Background(), podCallTimeout)
	defer cancel()

	var calls sync.WaitGroup
	for nodeName, address := range l.cacheAddresses() {
		calls.Go(func() {
			url := partURL(address, l.imagePartName(digest))
			if err := send(ctx, l.nodeClient, nodeName, http.MethodDelete, url, nil); err != nil {
				slog.Warn("cannot remove an image from a node", "image", digest, "error", err)
			}
		})
	}
	calls.Wait()
}
