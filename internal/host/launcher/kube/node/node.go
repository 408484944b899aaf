// Package node is a node's cache of templates and runtimes. Control fills it, and each pod mounts its own parts
// of it read-only, so none can read another team's template or change one that others run.
package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// RouteParts takes a GET that asks for a part to be kept, a PUT of its content, and a DELETE.
const RouteParts = "/v1/parts"

// awaited is how long a part that has been asked for waits for its pod.
const awaited = 15 * time.Minute

// Cache is a folder with one for each part, whose time is that of its last use.
type Cache struct {
	Dir string
	// Size is what it may hold, but for the parts that are in use.
	Size int64

	// mu keeps a part from being evicted as it is asked for.
	mu sync.Mutex
}

// Serve answers control, and evicts, until ctx ends.
func (c *Cache) Serve(ctx context.Context, listener net.Listener, identity *mtls.Identity) error {
	staged, _ := filepath.Glob(filepath.Join(c.Dir, "*", dirstream.StagePrefix+"*"))
	for _, name := range staged {
		_ = os.RemoveAll(name)
	}
	go func() {
		for ticker := time.NewTicker(10 * time.Second); ctx.Err() == nil; <-ticker.C {
			c.Evict()
		}
	}()
	mux := http.NewServeMux()
	for method, fn := range map[string]func(part string, body io.Reader) error{http.MethodGet: c.keep, http.MethodPut: c.put, http.MethodDelete: c.forget} {
		mux.Handle(method+" "+RouteParts+"/{name}", rpc.StreamHandler(func(_ io.Writer, r *http.Request) error {
			return fn(filepath.Join(c.Dir, filepath.Base(r.PathValue("name"))), r.Body)
		}))
	}
	return identity.Serve(ctx, listener, mux, nil)
}

func (c *Cache) keep(part string, _ io.Reader) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := cmp.Or(os.MkdirAll(part, 0o755), os.Chtimes(part, time.Time{}, time.Now())); err != nil {
		return err
	} else if _, err := os.Stat(filepath.Join(part, pod.Content)); err != nil {
		return errdefs.New(errdefs.NotFound, "the node lacks %s", filepath.Base(part))
	}
	return nil
}

func (c *Cache) put(part string, body io.Reader) error {
	err := dirstream.Publish(filepath.Join(part, pod.Content), func(staged string) error {
		if err := dirstream.Receive(body, staged, math.MaxInt64); err != nil {
			return err
		}
		return sparse.Sync(staged)
	})
	if err == nil {
		_, err = io.Copy(io.Discard, body) // another may have sent it meanwhile
	}
	if errdefs.IsOutOfSpace(err) {
		return errdefs.New(errdefs.StorageFull, "the node's disk has no room for the template").WithHint("free some space there, or lower the chart's size of its cache")
	}
	return err
}

// forget has a part evicted as soon as no pod uses it.
func (c *Cache) forget(part string, _ io.Reader) error {
	if err := os.Chtimes(part, time.Time{}, time.Unix(0, 0)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

type entry struct {
	fs.FileInfo

	size int64
}

// Evict removes the parts that have been forgotten, and past the size those unused for longest.
func (c *Cache) Evict() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var parts []entry
	var total int64
	found, _ := os.ReadDir(c.Dir)
	for _, part := range found {
		if info, err := part.Info(); err == nil {
			e := entry{FileInfo: info}
			for _, stamp := range dirstream.Stamps(filepath.Join(c.Dir, part.Name())) {
				e.size += stamp.Size
			}
			parts = append(parts, e)
			total = total + e.size
		}
	}
	slices.SortFunc(parts, func(a, b entry) int { return a.ModTime().Compare(b.ModTime()) })
	for _, part := range parts {
		unwanted := part.ModTime().Unix() == 0 || total > c.Size || part.size == 0
		if unwanted && time.Since(part.ModTime()) > awaited && remove(filepath.Join(c.Dir, part.Name())) {
			total -= part.size
		}
	}
}

// remove leaves a part that a pod holds.
func remove(part string) bool {
	dir, err := os.Open(part)
	if err != nil {
		return false
	}
	defer dir.Close()
	if syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return false
	}
	// Half of it must not pass for the whole.
	_ = os.Rename(filepath.Join(part, pod.Content), filepath.Join(part, dirstream.StagePrefix))
	if err = os.RemoveAll(part); err != nil {
		slog.Warn("cannot evict from the cache", "error", err)
	}
	return err == nil
}
