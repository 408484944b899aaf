package templates

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// A team's image is stored as a snapshot with this one file. The copy in the home is for running it, and can always be made again.
const imageFile = "image"

// publish stores an image unless the team has it, and then records the template.
func (s *Service) publish(ctx context.Context, team, build string, m *image.Manifest, tags []string) error {
	id := sandbox.ImageSnapshotID(team, m.Image)
	held := database.ChangeSet{Pins: []database.Pin{{Owner: build, Snapshot: id, Until: time.Now().Add(builder.Timeout)}}}
	defer s.Store.Commit(ctx, database.ChangeSet{Unpin: []string{build}}) //nolint:errcheck // its hold runs out anyway
	err := s.Store.Commit(ctx, held)
	if errors.Is(err, database.ErrNotFound) {
		if err := s.Builder.Snapshots.Host.ReadImage(m.Image, func(fs.FS) error { return nil }); err != nil { // a built-in one may be only on the shelf
			return err
		}
		snap := &sandbox.Snapshot{ID: id, Team: team, Name: m.Image, Lineage: ids.Derive(ids.Build, team+" template "+m.Name), Reason: sandbox.ForImage}
		path, _ := image.Cache{Dir: s.cache.Dir, PrivateDir: s.Builder.Images.Dir}.Find(m.Image)
		err = s.Builder.Snapshots.StoreTree(ctx, snap, held, fileTree(path))
	}
	if errors.Is(err, database.ErrExists) { // another build has just stored it
		err = s.Store.Commit(ctx, held)
	}
	if err != nil {
		return err
	}
	return s.record(ctx, team, m, tags)
}

func (s *Service) record(ctx context.Context, team string, m *image.Manifest, tags []string) (err error) {
	t := &database.Template{Team: team, Name: m.Name, Digest: m.Digest(), Tags: tags, CreatedAt: database.Now()}
	if t.Manifest, err = json.Marshal(m); err != nil {
		return err
	}
	return s.Store.SaveTemplate(ctx, t, m.Image, audit.New(ctx, team, audit.TemplateCreate, m.Name, audit.Details{"digest": t.Digest, "image": m.Image, "tags": tags}))
}

// fileTree is a tree of one file.
func fileTree(path string) func(*layerstream.Writer, []*snapshotpb.Entry) error {
	return func(out *layerstream.Writer, _ []*snapshotpb.Entry) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		_ = out.Entry(layerstream.Entry, &snapshotpb.Entry{Mode: syscall.S_IFDIR | 0o755}) // an error stays for the next write
		_ = out.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte(imageFile), Mode: syscall.S_IFREG | 0o644, Inode: 1})
		_, err = io.CopyBuffer(out.File(), struct{ io.Reader }{f}, make([]byte, layerstream.MaxFrame))
		return err
	}
}

// copyFile writes out the file of such a tree.
func (s *Service) copyFile(ctx context.Context, w io.Writer, snap *sandbox.Snapshot) error {
	return s.Builder.Snapshots.Read(ctx, []*sandbox.Snapshot{snap}, func(ctx context.Context, stored []*snapshot.Stored) error {
		v, err := stored[0].View(ctx, nil)
		if err != nil {
			return err
		}
		file, err := v.Find(imageFile, false)
		if err != nil {
			return err
		}
		return v.Copy(ctx, w, file, 0, file.Size)
	})
}

// FetchImage puts a stored image in the home. It fails with fs.ErrNotExist if no team has it.
func (s *Service) FetchImage(digest string) error {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	defer s.use()()
	path, there := s.Builder.Images.Find(digest)
	copies, err := s.Store.ImageSnapshots(s.lifetime, digest)
	if there || err != nil {
		return err
	}
	err = fs.ErrNotExist
	for i := 0; i < len(copies) && err != nil; i++ {
		err = image.WriteAtomically(filepath.Dir(path), func(f *os.File) (string, error) {
			return path, s.copyFile(s.lifetime, s.Builder.Snapshots.Chunks.Reserve.Writer(s.lifetime, f), copies[i])
		})
	}
	return err
}

// use keeps the home's images where they are, until the function that it returns is called.
func (s *Service) use() (done func()) {
	s.using.RLock()
	return func() {
		s.using.RUnlock()
		s.tidy()
	}
}

// keptPull is how long an image from a registry stays in the home after its last use.
const keptPull = 7 * 24 * time.Hour

func pullKey(team, digest string) string {
	return fmt.Sprintf("%s-%.16x", team, sha256.Sum256([]byte(digest)))
}

// tidy removes from the home the images that no record and no recent pull names, unless any may be in use.
func (s *Service) tidy() {
	if !s.using.TryLock() {
		return
	}
	defer s.using.Unlock()
	if err := s.evict(); err != nil && s.lifetime.Err() == nil {
		slog.Warn("cannot tidy the templates' images", "error", err)
	}
}

func (s *Service) evict() error {
	images := s.Builder.Images
	pulled := map[string]bool{}
	for _, key := range images.Keys() {
		if m, _ := images.Load(key); m != nil && images.Age(key) < keptPull {
			pulled[m.Image] = true
		} else {
			images.RemoveManifest(key)
		}
	}
	dir := filepath.Dir(images.ImagePath("x"))
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		digest := strings.TrimSuffix(file.Name(), ".erofs")
		copies, err := s.Store.ImageSnapshots(s.lifetime, digest)
		if err == nil && !pulled[digest] && len(copies) == 0 {
			s.Pools.Drop(digest)
			s.ForgetImage(digest)
			err = os.Remove(filepath.Join(dir, file.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// PurgeTeam removes from the host what it has in plain text of the templates of a team whose key is revoked.
func (s *Service) PurgeTeam(ctx context.Context, team string) {
	versions, err := s.Store.Templates(ctx, team, "")
	for _, key := range s.Builder.Images.Keys() {
		if strings.HasPrefix(key, team+"-") {
			s.Builder.Images.RemoveManifest(key)
		}
	}
	for _, t := range versions {
		status, _ := statusOf(t)
		// Another team that has the very same image fetches it again.
		if os.Remove(s.Builder.Images.ImagePath(status.Manifest.Image)) == nil || s.Replicas.Clustered() {
			s.ForgetImage(status.Manifest.Image)
			s.Pools.Drop(status.Manifest.Image)
			err = errors.Join(err, s.PurgeWarmCheckpoints())
		}
	}
	s.tidy()
	if err != nil {
		slog.Error("cannot clear away the templates of a team whose key is revoked", "team", team, "error", err)
	}
}

// Open sees to what an earlier server left, and from then on tidies the home until the lifetime ends.
func (s *Service) Open(config Config) error {
	s.Config = config
	s.visit = cluster.Handle(s.Replicas, "build", s.visitHere)
	shelved := make(chan struct{}, 1)
	s.tellShelved = s.Replicas.Topic("shelved", func(string) {
		select {
		case shelved <- struct{}{}:
		default:
		}
	})
	s.working.Go(func() {
		for {
			s.sweepUploads()
			s.tidy()
			_ = s.Sync(s.lifetime) // else it is done when a template is missed
			select {
			case <-shelved:
			case <-time.After(5 * time.Minute):
			case <-s.lifetime.Done():
				return
			}
		}
	})
	return s.Replicas.Reconcile(s.lifetime, "unended builds", s.failUnended)
}
