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

	"github.com/paddock-run/paddock/internal/control/builder"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/internal/template/recipe"
	"github.com/paddock-run/paddock/internal/template/unpack"
)

// make builds a built-in template into the cache, unless another server has by the time that it may.
func (s *Service) make(ctx context.Context, team string, b *builtIn, manifest template.Manifest) (err error) {
	ctx, cancel := context.WithTimeout(ctx, builder.Timeout)
	defer cancel()
	var base Status
	if manifest.Name != template.Default {
		s.report(b, "Building the base template first", 0)
		if base, err = s.provide(ctx, team, template.Default); err != nil {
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
	if manifest.Name == template.Default {
		err = s.bootstrap(ctx, b, &manifest)
	} else {
		err = s.derive(ctx, team, b, &base.Manifest, &manifest)
	}
	if err != nil {
		return err
	}
	return s.cache.Save(b.key, &manifest)
}

// derive builds a Dockerfile on the built-in base. It goes by the operator's network alone, since every team gets the result.
func (s *Service) derive(ctx context.Context, team string, b *builtIn, base, manifest *template.Manifest) error {
	defer s.use()()
	dockerfile, err := recipe.Parse(b.text("Dockerfile"), nil)
	if err != nil {
		return err
	}
	files, err := s.Builder.Unpack(func(tree *unpack.Tree) error {
		names, err := fs.Glob(b.source, "*")
		for i := 0; i < len(names) && err == nil; i++ {
			err = tree.Put(&tar.Header{Typeflag: tar.TypeReg, Name: names[i], Mode: 0o644, Size: -1, ModTime: time.Now()}, strings.NewReader(b.text(names[i])), false)
		}
		return err
	})
	if err != nil {
		return err
	}
	built, err := s.Builder.Build(ctx, &builder.Job{
		ID: ident.New(ident.Build), Team: team, Isolation: sandbox.GVisor, Shared: true, Dockerfile: dockerfile, Contexts: map[string]string{"": files}, Log: io.Discard,
		Resolve: func(context.Context, string) (*template.Manifest, error) { return base, nil },
		Network: func(context.Context, bool) ([]byte, map[string]string, error) {
			egress, err := s.Planner.ForBuild(slices.Concat(append(slices.Collect(maps.Values(base.Registries)), slices.Collect(maps.Values(s.Planner.Mirrors)))...))
			return egress, s.Planner.MirrorEnv(), err
		},
		Progress: func(step string, done, total int) {
			s.report(b, strings.TrimSpace(step[:min(len(step), 48)]), 100*float64(done)/float64(total+1))
		},
	}, s.cache)
	if err != nil {
		return err
	}
	settle(built, manifest.Name, b.settings)
	*manifest = *built
	return nil
}
