// Package node is the cache of parts on one Kubernetes node. A part is a template's image, gVisor, the guest agent or
// the runner. The cache runs in Paddock's DaemonSet.
//
// The server fills the cache, and each pod mounts only its own parts, read-only. So no pod can read another team's
// template, or change a template that other pods are running.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// RouteParts is followed by the name of a part. GET marks the part as used, and fails with errdefs.NotFound if the
// cache lacks it. PUT uploads the part. DELETE marks it for eviction.
const RouteParts = "/v1/parts"

// Cache is a directory with a subdirectory for each part. The modification time of a subdirectory is the time when the
// server last asked for that part.
type Cache struct {
	Dir string
	// Size is how many bytes the cache may hold. Parts that are in use are kept even beyond that size.
	Size int64

	// mu keeps a part from being evicted just as the server asks for it.
	mu sync.Mutex
}

// Serve answers the server's calls and evicts parts, until ctx is canceled.
func (c *Cache) Serve(ctx context.Context, listener net.Listener, identity *mtls.Identity) error {
	c.removeInterruptedUploads()
	go c.evictLoop(ctx)

	mux := http.NewServeMux()
	handle := func(method string, handler func(partDir string, body io.Reader) error) {
		mux.Handle(method+" "+RouteParts+"/{name}", rpc.StreamHandler(func(_ io.Writer, r *http.Request) error {
			return handler(filepath.Join(c.Dir, filepath.Base(r.PathValue("name"))), r.Body)
		}))
	}
	handle(http.MethodGet, c.markUsed)
	handle(http.MethodPut, receivePart)
	handle(http.MethodDelete, markForEviction)
	return identity.Serve(ctx, listener, mux, nil)
}

func (c *Cache) removeInterruptedUploads() {
	staged, _ := filepath.Glob(filepath.Join(c.Dir, "*", dirstream.StagePrefix+"*"))
	for _, name := range staged {
		_ = os.RemoveAll(name)
	}
}

// markUsed protects a part from eviction for a while. It also creates the directory of a missing part, so that the
// upload that follows is protected too.
func (c *Cache) markUsed(partDir string, _ io.Reader) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	if err := os.MkdirAll(partDir, 0o755); err != nil {
		return err
	}
	if err := os.Chtimes(partDir, time.Time{}, time.Now()); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(partDir, pod.PartContent)); err != nil {
		return errdefs.New(errdefs.NotFound, "the node does not have %s", filepath.Base(partDir))
	}
	return nil
}

func receivePart(partDir string, body io.Reader) error {
	err := dirstream.Publish(filepath.Join(partDir, pod.PartContent), func(staged string) error {
		if err := dirstream.Receive(body, staged, math.MaxInt64); err != nil {
			return err
		}
		return sparse.SyncTree(staged)
	})
	if errdefs.IsOutOfSpace(err) {
		return errdefs.New(errdefs.StorageFull, "the node's disk has no room for the template").
			WithHint("free some space on the node, or lower node.cacheSize in the chart's values")
	}
	if err != nil {
		return err
	}

	// If another replica uploaded the part first, the body has not been read, and the sender is still writing it.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return fmt.Errorf("read the rest of the upload: %w", err)
	}
	return nil
}

// markForEviction has a part evicted as soon as no pod uses it.
func markForEviction(partDir string, _ io.Reader) error {
	if err := os.Chtimes(partDir, time.Time{}, evictionMark); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
