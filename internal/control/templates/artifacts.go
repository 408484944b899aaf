package templates

import (
	"context"
	"os"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// ArtifactCache holds the built-in templates of a cluster, whose replicas each have a local cache of their own. Its
// methods name a file by its path in the local cache.
type ArtifactCache interface {
	// Refresh updates the list of files that Has consults.
	Refresh(ctx context.Context) error
	Has(localPath string) bool
	Put(ctx context.Context, localPath string) error
	Get(ctx context.Context, localPath string) error
}

// UseArtifactCache makes the templates in an artifact cache count as built, and uploads new builds to it. It must be
// called before any other method.
func (b *BuiltIns) UseArtifactCache(artifacts ArtifactCache) {
	b.artifacts = artifacts
	b.cache.CanFetch = artifacts.Has
}

// Sync downloads the manifests that others have put in the artifact cache, if there is one. An image is downloaded only
// when it is needed.
func (b *BuiltIns) Sync(ctx context.Context) error {
	if b.artifacts == nil {
		return nil
	}
	if err := b.artifacts.Refresh(ctx); err != nil {
		return err
	}

	for _, template := range b.byName {
		for _, remoteKey := range []string{template.key, template.portableKey} {
			built, _ := b.cache.Load(template.key)
			if built != nil || !b.artifacts.Has(b.cache.ManifestPath(remoteKey)) {
				continue
			}
			if err := b.downloadManifest(ctx, remoteKey, template.key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *BuiltIns) downloadManifest(ctx context.Context, remoteKey, localKey string) error {
	if err := b.artifacts.Get(ctx, b.cache.ManifestPath(remoteKey)); err != nil {
		return err
	}
	manifest, err := b.cache.Load(remoteKey)
	if err != nil || manifest == nil {
		return err
	}
	return b.cache.Save(localKey, manifest)
}

// Upload puts a template that has been built on this host in a cluster's artifact cache, unless it is already there.
func (b *BuiltIns) Upload(ctx context.Context, artifacts ArtifactCache, name string) error {
	status, err := b.status(name)
	if err != nil {
		return err
	}
	if status.State != Ready {
		return errdefs.New(errdefs.TemplateNotFound, "the template %s has not been built on this host", name).
			WithHint("build it with `paddock template prepare %s`", name)
	}
	return b.upload(ctx, artifacts, b.byName[name].portableKey, &status.Manifest)
}

// upload puts the manifest in the artifact cache last, so that nobody finds a manifest without its image.
func (b *BuiltIns) upload(ctx context.Context, artifacts ArtifactCache, key string, manifest *image.Manifest) error {
	// The manifest is staged outside the local cache, where it would make the template Ready before the upload is done.
	dir, err := os.MkdirTemp("", "paddock-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	staging := image.Cache{Dir: dir}
	if err := staging.Save(key, manifest); err != nil {
		return err
	}

	if err := artifacts.Put(ctx, b.cache.ImagePath(manifest.Image)); err != nil {
		return err
	}
	return artifacts.Put(ctx, staging.ManifestPath(key))
}
