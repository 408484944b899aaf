package templates

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// publish stores a built template's image, unless the team already has that image, and then records the version.
func (s *Service) publish(ctx context.Context, team, buildID string, manifest *image.Manifest, tags []string) error {
	defer s.DB.Commit(ctx, database.ChangeSet{Unpin: []string{buildID}}) //nolint:errcheck // The pin also expires.

	// The build pins the image's snapshot until the version's record does. Pinning also tells whether it exists.
	snapshotID := sandbox.ImageSnapshotID(team, manifest.Image)
	pin := database.ChangeSet{
		Pins: []database.Pin{{Owner: buildID, Snapshot: snapshotID, Until: time.Now().Add(builder.Timeout)}},
	}
	err := s.DB.Commit(ctx, pin)
	if errors.Is(err, database.ErrNotFound) {
		err = s.storeImage(ctx, team, manifest, pin)
	}
	if errors.Is(err, database.ErrExists) {
		err = s.DB.Commit(ctx, pin) // Another build has just stored the same image.
	}
	if err != nil {
		return err
	}
	return s.saveVersion(ctx, team, manifest, tags)
}

func (s *Service) storeImage(ctx context.Context, team string, manifest *image.Manifest, pin database.ChangeSet) error {
	// The image may be that of a built-in template, and so far only in the artifact cache. Reading it fetches it.
	if err := s.Builder.Snapshots.Host.ReadImage(manifest.Image, func(fs.FS) error { return nil }); err != nil {
		return err
	}
	caches := image.Cache{Dir: s.builtIns.cache.Dir, PrivateDir: s.Builder.Images.Dir}
	path, _ := caches.Find(manifest.Image)

	snap := &sandbox.Snapshot{
		ID:   sandbox.ImageSnapshotID(team, manifest.Image),
		Team: team,
		Name: manifest.Image,
		// The versions of one template are in one lineage, so that they share their chunks.
		Lineage: ids.Derive(ids.Build, team+" template "+manifest.Name),
		Reason:  sandbox.ForImage,
	}
	return s.storeFile(ctx, snap, path, pin)
}

// saveVersion records a version unless it exists, and points the tags at it.
func (s *Service) saveVersion(ctx context.Context, team string, manifest *image.Manifest, tags []string) error {
	encoded, err := json.Marshal(manifest)
	if err != nil {
		return fmt.Errorf("encode the manifest: %w", err)
	}
	version := &database.Template{
		Team:      team,
		Name:      manifest.Name,
		Digest:    manifest.Digest(),
		Tags:      tags,
		CreatedAt: database.Now(),
		Manifest:  encoded,
	}
	details := audit.Details{"digest": version.Digest, "image": manifest.Image, "tags": tags}
	event := audit.New(ctx, team, audit.TemplateCreate, manifest.Name, details)
	return s.DB.SaveTemplate(ctx, version, manifest.Image, event)
}

// FetchImage copies a stored image into the server's home, unless it is there. It fails with fs.ErrNotExist if no team
// has stored the image.
func (s *Service) FetchImage(digest string) error {
	s.fetchMu.Lock()
	defer s.fetchMu.Unlock()
	release := s.retainImages()
	defer release()

	path, found := s.Builder.Images.Find(digest)
	if found {
		return nil
	}
	copies, err := s.DB.ImageSnapshots(s.lifetime, digest)
	if err != nil {
		return err
	}

	// Any team's copy will do, and one team's key may have been revoked.
	err = fs.ErrNotExist
	for _, snap := range copies {
		err = image.WriteAtomically(filepath.Dir(path), func(f *os.File) (string, error) {
			return path, s.readStoredFile(s.lifetime, s.Builder.Snapshots.Chunks.Reserve.Writer(s.lifetime, f), snap)
		})
		if err == nil {
			return nil
		}
	}
	return err
}

// releaseImage frees a deleted version's stored image, unless something else still pins it.
func (s *Service) releaseImage(ctx context.Context, team, digest string) {
	if snap, err := s.DB.Snapshot(ctx, team, sandbox.ImageSnapshotID(team, digest)); err == nil {
		s.Builder.Snapshots.Prune(ctx, snap.Lineage)
	}

	// pruneImages clears up after an image only if this server has a copy. Other hosts may have the only copies.
	artifacts := s.builtIns.artifacts
	if artifacts == nil || artifacts.Has(s.builtIns.cache.ImagePath(digest)) {
		return
	}
	copies, err := s.DB.ImageSnapshots(ctx, digest)
	if err == nil && len(copies) == 0 {
		s.Pools.Drop(digest)
		s.ForgetImage(digest)
	}
}

// retainImages keeps every image in the server's home until release is called.
func (s *Service) retainImages() (release func()) {
	s.imagesInUse.RLock()
	return func() {
		s.imagesInUse.RUnlock()
		s.pruneImages()
	}
}

// pruneImages removes the images in the server's home that are neither stored nor recently pulled. It does nothing
// while the images are retained, because the last release calls it again.
func (s *Service) pruneImages() {
	if !s.imagesInUse.TryLock() {
		return
	}
	defer s.imagesInUse.Unlock()

	pulled := s.expirePulls()
	dir := s.Builder.Images.ImageDir()
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		digest := strings.TrimSuffix(file.Name(), ".erofs")
		if pulled[digest] {
			continue
		}
		if err := s.removeUnlessStored(digest, filepath.Join(dir, file.Name())); err != nil {
			if s.lifetime.Err() == nil {
				slog.Warn("cannot prune the templates' images", "error", err)
			}
			return
		}
	}
}

// expirePulls removes the manifests of old pulls, and returns the set of images that the remaining pulls use.
func (s *Service) expirePulls() map[string]bool {
	images := s.Builder.Images
	pulled := map[string]bool{}
	for _, key := range images.Keys() {
		manifest, _ := images.Load(key)
		if manifest != nil && images.Age(key) < pullRetention {
			pulled[manifest.Image] = true
		} else {
			images.RemoveManifest(key)
		}
	}
	return pulled
}

func (s *Service) removeUnlessStored(digest, path string) error {
	copies, err := s.DB.ImageSnapshots(s.lifetime, digest)
	if err != nil || len(copies) > 0 {
		return err
	}
	s.Pools.Drop(digest)
	s.ForgetImage(digest)
	return os.Remove(path)
}

// PurgeTeam removes the unencrypted copies of a team's images, after the team's key has been revoked. If another team
// has the very same image, that image is fetched again when it is needed.
func (s *Service) PurgeTeam(ctx context.Context, team string) {
	images := s.Builder.Images
	for _, key := range images.Keys() {
		if strings.HasPrefix(key, pullKeyPrefix(team)) {
			images.RemoveManifest(key)
		}
	}

	versions, err := s.DB.Templates(ctx, team, "")
	for _, version := range versions {
		status, _ := statusOf(version)
		digest := status.Manifest.Image
		wasHere := os.Remove(images.ImagePath(digest)) == nil
		if wasHere || s.topology.otherHostsHaveImages() {
			s.ForgetImage(digest)
			s.Pools.Drop(digest)
			err = errors.Join(err, s.PurgeWarmCheckpoints())
		}
	}
	s.pruneImages()
	if err != nil {
		slog.Error("cannot purge the templates of a team whose key is revoked", "team", team, "error", err)
	}
}
