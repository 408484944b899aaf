package templates

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
)

// make builds a built-in template into the cache, unless another server has by the time that it may.
func (s *Service) make(ctx context.Context, team string, b *builtIn, manifest image.Manifest) (err error) {
	ctx, cancel := context.WithTimeout(ctx, builder.Timeout)
	defer cancel()
	if s.shelf != nil {
		s.report(b, "Waiting for another build", 0)
		unlock, err := s.Replicas.Lock(ctx, "template "+b.key)
		if err != nil {
			return err
		}
		defer unlock()
		err = s.Sync(ctx)
		if built, _ := s.cache.Load(b.key); built != nil || err != nil {
			return err
		}
		defer s.tellShelved(b.key)
	}
	var job *builder.Job
	if b.on != "" {
		if job, err = s.jobFor(ctx, team, b); err != nil {
			return err
		}
	}
	unlock, err := s.cache.Lock(ctx, func() { s.report(b, "Waiting for another build", 0) })
	if err != nil {
		return err
	}
	defer unlock()
	if built, err := s.cache.Load(b.key); built != nil || err != nil {
		return err
	}
	if job == nil {
		err = s.bootstrap(ctx, b, &manifest)
	} else {
		err = s.derive(ctx, b, job, &manifest)
	}
	if err == nil && s.shelf != nil {
		err = s.shelve(ctx, s.shelf, b.key, &manifest)
	}
	if err != nil {
		return err
	}
	return s.cache.Save(b.key, &manifest)
}

// jobFor builds what a template is made from, and returns the job that makes it. That goes by the operator's network alone, since every team gets the result.
func (s *Service) jobFor(ctx context.Context, team string, b *builtIn) (*builder.Job, error) {
	s.report(b, "Building the "+b.on+" template first", 0)
	on, err := s.provide(ctx, team, b.on)
	if err != nil {
		return nil, err
	} else if b.on != image.Default {
		s.report(b, "Installing "+b.harness.Title, 0)
		return s.copying(ctx, team, &on.Manifest, b.harness)
	}
	var text string
	if b.harness != nil {
		text = "FROM base\nUSER root\nRUN " + b.harness.Install()
	} else {
		text = b.text("Dockerfile")
	}
	dockerfile, err := dockerfile.Parse(text, nil)
	return &builder.Job{
		ID: ids.New(ids.Build), Team: team, Dockerfile: dockerfile, Log: io.Discard,
		Resolve: func(context.Context, string) (*image.Manifest, error) { return &on.Manifest, nil },
		Network: func(context.Context, bool) ([]byte, map[string]string, error) {
			egress, err := s.Planner.ConfigureBuild(slices.Concat(append(slices.Collect(maps.Values(on.Manifest.Registries)), slices.Collect(maps.Values(s.Planner.Mirrors)))...))
			return egress, s.Planner.MirrorEnv(), err
		},
	}, err
}

func (s *Service) derive(ctx context.Context, b *builtIn, job *builder.Job, manifest *image.Manifest) (err error) {
	defer s.use()()
	job.Isolation = sandbox.GVisor
	job.Shared = true
	job.Contexts = map[string]string{}
	job.Progress = func(step string, done, total int) {
		if b.harness != nil && done < total {
			step = "Installing " + b.harness.Title
		}
		s.report(b, strings.TrimSpace(step[:min(len(step), 48)]), 100*float64(done)/float64(total+1))
	}
	if b.source != nil {
		if job.Contexts[""], err = s.Builder.Unpack(b.unpack); err != nil {
			return err
		}
	}
	built, err := s.Builder.Build(ctx, job, s.cache)
	if err != nil {
		return err
	} else if b.harness != nil {
		on, err := s.status(b.on)
		*manifest = equipped(on.Manifest, b.harness)
		manifest.Image = built.Image
		return err
	}
	settle(built, manifest.Name, b.settings)
	*manifest = *built
	return nil
}

func (b *builtIn) unpack(tree *unpack.Tree) error {
	names, err := fs.Glob(b.source, "*")
	for i := 0; i < len(names) && err == nil; i++ {
		err = tree.Put(&tar.Header{Typeflag: tar.TypeReg, Name: names[i], Mode: 0o644, Size: -1, ModTime: time.Now()}, strings.NewReader(b.text(names[i])), false)
	}
	return err
}
