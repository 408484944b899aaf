package builder

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
)

// build is the state of one running job.
type build struct {
	*Builder

	job *Job
	// target is the index of the stage that is the job's result.
	target int
	// stages has the stages that have been built, by index.
	stages map[int]*stage
	// bases has the templates, images and contexts that have been resolved, by name.
	bases map[string]*image.Manifest

	doneSteps  int
	totalSteps int
}

func (b *build) buildTarget(ctx context.Context) (*stage, error) {
	if b.job.Dockerfile == nil {
		s := b.newStage(b.job.Base)
		s.layer = b.job.Layer
		return s, nil
	}

	stages := b.job.Dockerfile.Stages
	var names []string
	for _, s := range stages {
		b.totalSteps += 1 + len(s.Commands) // FROM is a step too.
		if s.Name != "" {
			names = append(names, s.Name)
		}
	}
	var found bool
	b.target, found = instructions.HasStage(stages, b.job.Target)
	if b.job.Target == "" {
		b.target = len(stages) - 1
	} else if !found {
		return nil, errdefs.New(errdefs.Invalid, "the Dockerfile has no stage %.80q", b.job.Target).
			WithHint("choose from: %s", strings.Join(names, ", "))
	}
	return b.buildStage(ctx, b.target)
}

// buildStage builds a stage unless it has been built. Earlier stages are built only when an instruction refers to them.
func (b *build) buildStage(ctx context.Context, index int) (*stage, error) {
	if s := b.stages[index]; s != nil {
		return s, nil
	}
	parsed := b.job.Dockerfile.Stages[index]
	base, err := b.resolveStage(ctx, parsed.BaseName, index, func() { b.announce("FROM " + parsed.BaseName) })
	if err != nil {
		return nil, dockerfile.ErrorAt(parsed.Location, "FROM", err)
	}

	s := b.newStage(&base.Manifest)
	s.index = index
	s.layer = base.layer
	s.cacheKey = base.cacheKey
	maps.Copy(s.args, base.args)
	defer s.stopSandbox(ctx)

	s.file = b.job.Dockerfile
	for _, command := range parsed.Commands {
		if err := s.execute(ctx, command); err != nil {
			return nil, dockerfile.ErrorAt(command.Location(), command.Name(), causeOf(ctx, err))
		}
	}
	if index == b.target && b.job.Finish != nil {
		if err := s.finish(ctx); err != nil {
			return nil, causeOf(ctx, err)
		}
	}
	b.stages[index] = s
	return s, nil
}

// causeOf prefers the reason for which a build was canceled to the error that this has led to.
func causeOf(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// finish runs the instructions of Job.Finish. The user has never seen their text, so an error names no line.
func (s *stage) finish(ctx context.Context) (err error) {
	s.file, err = s.build.job.Finish(&s.Manifest)
	if err != nil {
		return err
	}
	commands := s.file.Stages[0].Commands
	s.build.totalSteps += len(commands)
	for _, command := range commands {
		if err := s.execute(ctx, command); err != nil {
			return dockerfile.ErrorAt(nil, command.Name(), err)
		}
	}
	return nil
}

// resolveStage returns the files that a name stands for within the stage at an index. The name may be an earlier stage,
// a build context, a template or an image.
//
// announce reports the step that needs the name. It is called after the output of an earlier stage's build, but before
// the output of a pull.
func (b *build) resolveStage(ctx context.Context, name string, within int, announce func()) (*stage, error) {
	if index, found := b.findEarlierStage(name, within); found {
		s, err := b.buildStage(ctx, index)
		if err != nil {
			return nil, err
		}
		announce()
		return s, nil
	}

	announce()
	if b.bases[name] == nil {
		base, err := b.resolveBase(ctx, name)
		if err != nil {
			return nil, err
		}
		b.bases[name] = base
	}
	return b.newStage(b.bases[name]), nil
}

// findEarlierStage looks up a stage by number or name among those before an index.
func (b *build) findEarlierStage(name string, before int) (index int, found bool) {
	if number, err := strconv.Atoi(name); err == nil && number >= 0 && number < before {
		return number, true
	}
	return instructions.HasStage(b.job.Dockerfile.Stages[:before], name)
}

func (b *build) resolveBase(ctx context.Context, name string) (*image.Manifest, error) {
	if digest, isContext := b.job.Contexts[name]; isContext {
		return bareManifest(digest), nil
	}
	switch name {
	case "":
		return nil, errdefs.New(errdefs.Invalid, "the build has no context").
			WithHint("give the build a directory to copy from")
	case "scratch":
		digest, err := b.MakeImage(func(*unpack.Tree) error { return nil })
		if err != nil {
			return nil, err
		}
		return bareManifest(digest), nil
	default:
		return b.job.Resolve(ctx, name)
	}
}

// bareManifest returns the manifest of an image that has only files, and no settings.
func bareManifest(digest string) *image.Manifest {
	return &image.Manifest{
		Version:   image.FormatVersion,
		Image:     digest,
		User:      "root",
		Cwd:       "/",
		Resources: image.DefaultResources,
	}
}

// announce reports that a step is about to run.
func (b *build) announce(step string) {
	step = strings.Join(strings.Fields(step), " ")
	fmt.Fprintf(b.job.Log, "==> %.300s\n", step)
	if b.job.Progress != nil {
		b.job.Progress(step, b.doneSteps, b.totalSteps)
	}
	b.doneSteps++
}
