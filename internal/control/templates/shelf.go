package templates

import (
	"cmp"
	"context"
	"os"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// ArtifactCache has the built-in templates of a cluster, whose replicas each have a cache of their own.
type ArtifactCache interface {
	Refresh(ctx context.Context) error
	Has(cached string) bool
	Put(ctx context.Context, cached string) error
	Get(ctx context.Context, cached string) error
}

// UseArtifactCache makes the built-in templates those of a shelf. It comes before any other call.
func (all *BuiltIns) UseArtifactCache(shelf ArtifactCache) {
	all.shelf, all.cache.CanFetch = shelf, shelf.Has
}

// Sync learns of the templates that others have put on the shelf. Their images come when they are needed.
func (all *BuiltIns) Sync(ctx context.Context) error {
	if all.shelf == nil {
		return nil
	}
	err := all.shelf.Refresh(ctx)
	for _, b := range all.recipes {
		for _, key := range []string{b.key, b.portable} {
			if known, _ := all.cache.Load(b.key); err == nil && known == nil && all.shelf.Has(all.cache.ManifestPath(key)) {
				err = all.fetch(ctx, key, b.key)
			}
		}
	}
	return err
}

func (all *BuiltIns) fetch(ctx context.Context, key, as string) error {
	if err := all.shelf.Get(ctx, all.cache.ManifestPath(key)); err != nil {
		return err
	}
	m, err := all.cache.Load(key)
	if m == nil {
		return err
	}
	return all.cache.Save(as, m)
}

// shelve puts the manifest there last, so that none is found without its image.
func (all *BuiltIns) shelve(ctx context.Context, shelf ArtifactCache, key string, m *image.Manifest) error {
	scratch, err := os.MkdirTemp("", "paddock-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	staged := image.Cache{Dir: scratch}
	if err := cmp.Or(staged.Save(key, m), shelf.Put(ctx, all.cache.ImagePath(m.Image))); err != nil {
		return err
	}
	return shelf.Put(ctx, staged.ManifestPath(key))
}

// Upload puts a template that has been built here on a cluster's shelf, unless that has it.
func (all *BuiltIns) Upload(ctx context.Context, shelf ArtifactCache, name string) error {
	status, err := all.status(name)
	if err != nil {
		return err
	} else if status.State != Ready {
		return errdefs.New(errdefs.TemplateNotFound, "the template %s has not been built on this host", name).WithHint("build it with `paddock template prepare %s`", name)
	}
	return all.shelve(ctx, shelf, all.recipes[name].portable, &status.Manifest)
}
