// Package builder executes Dockerfiles. It runs in the server.
//
// Each step that changes files runs in a sandbox, and leaves a snapshot of the changes so far. That snapshot is the
// step's cache entry for the team's later builds. The result of a build is the last snapshot laid over the base image.
package builder

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
)

// Timeout is the longest time that a build may take.
const Timeout = 2 * time.Hour

// Database is the part of the database that a builder uses.
type Database interface {
	Commit(ctx context.Context, changes database.ChangeSet) error
	PinnedSnapshot(ctx context.Context, owner string) (*sandbox.Snapshot, error)
}

// Builder has the dependencies that all builds share.
type Builder struct {
	DB        Database
	Fleet     *runners.Fleet
	Snapshots *snapshots.Service
	Log       *auditlog.Service
	// Images is this server's private cache. It receives the intermediate images of builds.
	Images image.Cache
	// MaxSize bounds an image, and an archive once it is unpacked.
	MaxSize int64
}

// Job describes one build.
type Job struct {
	ID        string
	Team      string
	Isolation sandbox.Isolation
	// Memory, unless it is zero, replaces the memory in StepResources.
	Memory int64

	// Dockerfile is what to build. If it is nil, the result is Base, with Layer laid over it unless that is nil.
	Dockerfile *dockerfile.Dockerfile
	Base       *image.Manifest
	Layer      *sandbox.Snapshot

	// Target names the stage to build. The default is the last stage.
	Target string
	Args   map[string]string
	// Contexts maps the name of each build context to the digest of an image of its files. The main context's name is "".
	Contexts map[string]string

	// Finish, unless it is nil, returns a Dockerfile of one stage, whose instructions follow those of the target stage.
	Finish func(target *image.Manifest) (*dockerfile.Dockerfile, error)

	// NoCache runs every step, even if it is cached.
	NoCache bool
	// Shared is for a result that every team will use. Such a build neither reads nor fills the team's step cache, and
	// its traffic stays out of the team's audit log.
	Shared bool

	// Resolve returns the template or image that a FROM or a --from names.
	Resolve func(ctx context.Context, name string) (*image.Manifest, error)
	// Network returns the gateway's current configuration for a RUN, and the environment variables that go with it.
	Network func(ctx context.Context, offline bool) (egress []byte, env map[string]string, err error)
	// Placeholders has the placeholder of each secret that the build was granted, by the name of its variable.
	Placeholders map[string]string
	// Web downloads the URLs of ADD.
	Web *http.Client
	// Log receives the build's output.
	Log io.Writer
	// Progress, unless it is nil, is called before each step.
	Progress func(step string, done, total int)
}

// Build runs a job, and returns the manifest of its result. It writes the result's image to the given cache, unless the
// job changed no file and can keep its base's image.
func (b *Builder) Build(ctx context.Context, job *Job, into image.Cache) (*image.Manifest, error) {
	defer b.DB.Commit(ctx, database.ChangeSet{Unpin: []string{job.ID}}) //nolint:errcheck // The pins also expire.

	run := &build{Builder: b, job: job, stages: map[int]*stage{}, bases: map[string]*image.Manifest{}}
	target, err := run.buildTarget(ctx)
	if err != nil {
		return nil, err
	}
	// A shared result is always written, because the base's image may be missing from the shared cache.
	if target.layer == nil && !job.Shared {
		return &target.Manifest, nil
	}

	run.announce("Writing the image")
	err = target.withView(ctx, func(ctx context.Context, v *view) (err error) {
		target.Image, err = b.importArchive(into, func(w io.Writer) error { return v.Archive(ctx, w, v.Root(), true) })
		return err
	})
	if err != nil {
		return nil, err
	}
	return &target.Manifest, nil
}

// ValidateUserAndCwd refuses a manifest whose user or working directory does not exist in its image.
func (b *Builder) ValidateUserAndCwd(ctx context.Context, manifest *image.Manifest) error {
	return b.withView(ctx, manifest.Image, nil, func(_ context.Context, v *view) error {
		if !v.isDir(manifest.Cwd) {
			return errdefs.New(errdefs.Invalid, "the image has no directory %.200q", manifest.Cwd).
				WithHint("create the directory, or choose another cwd")
		}
		_, _, err := v.resolveOwner(manifest.User)
		return err
	})
}
