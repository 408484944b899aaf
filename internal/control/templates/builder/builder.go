// Package builder carries out a Dockerfile. Each step that changes files runs in a
// sandbox, and leaves a snapshot that a later build of the same team starts from.
package builder

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

// Store is what a builder needs of the database.
type Store interface {
	Commit(ctx context.Context, w database.ChangeSet) error
	PinnedSnapshot(ctx context.Context, holder string) (*sandbox.Snapshot, error)
}

// Builder has what all builds share.
type Builder struct {
	Store     Store
	Fleet     *runners.Fleet
	Snapshots *snapshots.Service
	Log       *auditlog.Service
	// Images is the home's own, where those that a build needs on its way go.
	Images image.Cache
	// MaxSize bounds an image, and an archive when it is unpacked.
	MaxSize int64
}

// Job is one build.
type Job struct {
	ID, Team  string
	Isolation sandbox.Isolation
	// Memory, if set, replaces that of Shape.
	Memory int64
	// Dockerfile is nil if there is only Base, with Layer over it if that is set.
	Dockerfile *dockerfile.Dockerfile
	Base       *image.Manifest
	Layer      *sandbox.Snapshot
	Target     string
	Args       map[string]string
	// Contexts has the images of the files that may be copied, by name. The main one's is empty.
	Contexts map[string]string
	// Fresh takes no step from the cache, and Shared leaves none there either and stays out of the team's audit log.
	Fresh, Shared bool

	// Resolve finds a template or an image.
	Resolve func(ctx context.Context, name string) (*image.Manifest, error)
	// Network returns the gateway's config as it is now, and the variables that go with it.
	Network func(ctx context.Context, offline bool) (egress []byte, env map[string]string, err error)
	Web     *http.Client
	Log     io.Writer
	// Progress, if set, is told of each step before it runs.
	Progress func(step string, done, total int)
}

type build struct {
	*Builder

	job *Job
	// stages has those that have been built, by index, and bases the templates and images that have been found.
	stages      map[int]*stage
	bases       map[string]*image.Manifest
	done, total int
}

// Build returns the manifest of the result, whose image it has put in a cache.
func (b *Builder) Build(ctx context.Context, job *Job, into image.Cache) (*image.Manifest, error) {
	run := &build{Builder: b, job: job, stages: map[int]*stage{}, bases: map[string]*image.Manifest{}}
	defer b.Store.Commit(ctx, database.ChangeSet{Unpin: []string{job.ID}}) //nolint:errcheck // its holds run out anyway
	last, err := run.target(ctx)
	if err != nil {
		return nil, err
	}
	if last.layer == nil && !job.Shared {
		return &last.Manifest, nil
	}
	run.announce("Writing the image")
	err = last.look(ctx, func(ctx context.Context, v *view) (err error) {
		last.Image, err = b.write(into, func(w io.Writer) error { return v.Archive(ctx, w, v.Root(), true) })
		return err
	})
	return &last.Manifest, err
}

func (b *build) target(ctx context.Context) (*stage, error) {
	d := b.job.Dockerfile
	if d == nil {
		s := b.newStage(b.job.Base)
		s.layer = b.job.Layer
		return s, nil
	}
	var names []string
	for _, s := range d.Stages {
		b.total = b.total + 1 + len(s.Commands)
		names = append(names, s.Name)
	}
	index, found := instructions.HasStage(d.Stages, b.job.Target)
	if b.job.Target == "" {
		index = len(d.Stages) - 1
	} else if !found {
		return nil, errdefs.New(errdefs.Invalid, "the Dockerfile has no stage %.80q", b.job.Target).WithHint("choose from: %s", strings.Join(strings.Fields(strings.Join(names, " ")), ", "))
	}
	return b.stage(ctx, index)
}

func (b *build) announce(step string) {
	step = strings.Join(strings.Fields(step), " ")
	fmt.Fprintf(b.job.Log, "==> %.300s\n", step)
	if b.job.Progress != nil {
		b.job.Progress(step, b.done, b.total)
	}
	b.done++
}

// stage builds one, and before it those that it needs.
func (b *build) stage(ctx context.Context, index int) (*stage, error) {
	if s := b.stages[index]; s != nil {
		return s, nil
	}
	source := b.job.Dockerfile.Stages[index]
	base, err := b.origin(ctx, source.BaseName, index, "FROM "+source.BaseName)
	if err != nil {
		return nil, dockerfile.At(source.Location, "FROM", err)
	}
	s := b.newStage(&base.Manifest)
	s.index = index
	s.layer = base.layer
	s.key = base.key
	maps.Copy(s.args, base.args)
	defer s.stop(ctx)
	for _, command := range source.Commands {
		if err := s.execute(ctx, command); err != nil {
			return nil, dockerfile.At(command.Location(), command.Name(), cmp.Or(context.Cause(ctx), err))
		}
	}
	b.stages[index] = s
	return s, nil
}

// origin finds what a name means in a stage: an earlier stage, a template or an image.
func (b *build) origin(ctx context.Context, name string, in int, step string) (s *stage, err error) {
	index, own := instructions.HasStage(b.job.Dockerfile.Stages[:in], name)
	if number, notNumber := strconv.Atoi(name); notNumber == nil && number >= 0 && number < in {
		index = number
		own = true
	}
	if own {
		if s, err = b.stage(ctx, index); err == nil {
			b.announce(step)
		}
		return s, err
	}
	b.announce(step)
	switch digest, given := b.job.Contexts[name]; {
	case b.bases[name] != nil:
	case given || name == "scratch":
		if !given {
			digest, err = b.Unpack(func(*unpack.Tree) error { return nil })
		}
		b.bases[name] = &image.Manifest{Version: image.FormatVersion, Image: digest, User: "root", Cwd: "/", Resources: image.DefaultResources}
	case name == "":
		err = errdefs.New(errdefs.Invalid, "the build has no context").WithHint("give it a folder to copy from")
	default:
		b.bases[name], err = b.job.Resolve(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return b.newStage(b.bases[name]), nil
}

// Unpack has fill make a tree, and returns its image.
func (b *Builder) Unpack(fill func(*unpack.Tree) error) (string, error) {
	tree, err := unpack.New(b.Images.Dir, b.MaxSize)
	if err != nil {
		return "", err
	}
	defer tree.Close()
	tree.KeepReserve(b.Snapshots.Chunks.Reserve)
	if err := fill(tree); err != nil {
		return "", err
	}
	return b.write(b.Images, tree.Archive)
}

func (b *Builder) write(into image.Cache, archive func(io.Writer) error) (digest string, err error) {
	room := &budget{left: b.MaxSize, limit: b.MaxSize}
	disk := b.Snapshots.Chunks.Reserve.CopyGuard(context.Background(), into.Dir)
	err = relay.Pipe(func(w io.Writer) error { return archive(io.MultiWriter(room, disk, w)) }, func(r io.Reader) (err error) {
		digest, err = into.Import(r)
		return err
	})
	return digest, err
}

// budget fails once more than its limit has been written.
type budget struct{ left, limit int64 }

func (b *budget) Write(p []byte) (int, error) {
	b.left -= int64(len(p))
	if b.left < 0 {
		return 0, errdefs.New(errdefs.TooLarge, "the image is over the limit of %s", sandbox.FormatBytes(b.limit)).WithHint("make it smaller, or have the operator raise --max-template-size")
	}
	return len(p), nil
}

// CheckPlace refuses a manifest whose user or folder its image does not have.
func (b *Builder) CheckPlace(ctx context.Context, m *image.Manifest) error {
	s := (&build{Builder: b, job: &Job{}}).newStage(m)
	return s.look(ctx, func(_ context.Context, v *view) error {
		if f, _ := v.Find(m.Cwd, true); !f.Is(syscall.S_IFDIR) {
			return errdefs.New(errdefs.Invalid, "the image has no folder %.200q", m.Cwd).WithHint("make it, or choose another cwd")
		}
		_, _, err := v.owner(m.User)
		return err
	})
}
