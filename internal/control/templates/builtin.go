package templates

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// BuiltIns are the templates that every team has. Their images are in a cache that servers may share.
type BuiltIns struct {
	cache     image.Cache
	debian    debian.Source
	recipes   map[string]*builtIn
	harnesses *catalog.Catalogue
	shelf     ArtifactCache

	mu sync.Mutex
}

type builtIn struct {
	// key names the source in the cache, so that a changed one is built anew.
	key string
	// portable is that without the mirror, for one that has been built on another host.
	portable string
	// on is the template that it is made from, by a source or by adding a harness.
	on       string
	source   fs.FS
	harness  *catalog.Harness
	settings paddock.TemplateSettings
	status   Status
	build    *attempt
}

type attempt struct {
	done chan struct{}
	err  error
}

// Load reads the sources, a folder for each template.
func Load(sources fs.FS, cache image.Cache, from debian.Source, harnesses *catalog.Catalogue) (*BuiltIns, error) {
	all := &BuiltIns{cache: cache, debian: from, harnesses: harnesses, recipes: map[string]*builtIn{}}
	dirs, err := fs.ReadDir(sources, ".")
	if err == nil { // first, since the others are built on it
		all.recipes[image.Default], err = all.read(sources, image.Default)
	}
	for _, dir := range dirs {
		if err == nil && dir.Name() != image.Default {
			all.recipes[dir.Name()], err = all.read(sources, dir.Name())
		}
	}
	for _, h := range harnesses.All() {
		for _, dir := range dirs {
			if err == nil && h.Installs() {
				all.equip(dir.Name(), h)
			}
		}
	}
	return all, err
}

func (all *BuiltIns) read(sources fs.FS, name string) (b *builtIn, err error) {
	b = &builtIn{status: Status{State: Missing}}
	if b.source, err = fs.Sub(sources, name); err != nil {
		return nil, err
	}
	var recipe, portable []byte
	if base := all.recipes[image.Default]; base == nil {
		recipe = fmt.Append(nil, b.text("template.json"), b.text("setup.sh"), b.text("packages"), all.debian, runtime.GOARCH)
		portable = fmt.Append(nil, b.text("template.json"), b.text("setup.sh"), b.text("packages"), runtime.GOARCH)
		err = json.Unmarshal([]byte(b.text("template.json")), &b.status.Manifest)
	} else {
		files, _ := fs.Glob(b.source, "*")
		for _, file := range files {
			recipe = fmt.Append(recipe, base.key, file, b.text(file))
			portable = fmt.Append(portable, base.portable, file, b.text(file))
		}
		err = json.Unmarshal([]byte(b.text("template.json")), &b.settings)
		b.on = image.Default
		b.status.Manifest = base.status.Manifest
		settle(&b.status.Manifest, name, b.settings)
	}
	b.key = keyOf(name, recipe)
	b.portable = keyOf(name, portable)
	return b, err
}

func keyOf(name string, recipe []byte) string {
	return fmt.Sprintf("%s-%.8x", name, sha256.Sum256(recipe))
}

func (b *builtIn) text(file string) string {
	content, _ := fs.ReadFile(b.source, file)
	return string(content)
}

// look is called with the lock held. It reads the cache each time, since another server or the user may have changed it.
func (all *BuiltIns) look(name string) (*builtIn, error) {
	b := all.recipes[name]
	if b == nil {
		return nil, errdefs.New(errdefs.TemplateNotFound, "there is no built-in template %.80q", name)
	} else if b.build != nil {
		return b, nil
	}
	built, err := all.cache.Load(b.key)
	b.status = Status{Manifest: b.status.Manifest, State: Missing}
	b.status.Manifest.Image = ""
	if built != nil {
		b.status = Status{Manifest: *built, State: Ready}
	}
	return b, err
}

func (all *BuiltIns) status(name string) (Status, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	b, err := all.look(name)
	if err != nil {
		return Status{}, err
	}
	return b.status, nil
}

// Peek returns a built-in template's manifest without building it.
func (all *BuiltIns) Peek(name string) (*image.Manifest, error) {
	status, err := all.status(name)
	return &status.Manifest, err
}

func (all *BuiltIns) report(b *builtIn, step string, percent float64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	b.status.Step = rpc.Sanitize(step)
	b.status.Percent = max(b.status.Percent, min(percent, 100))
}

// provide returns a built-in template that is ready. The steps of its build pass through the storage of the team that asked first.
func (s *Service) provide(ctx context.Context, team, name string) (Status, error) {
	for {
		s.mu.Lock()
		b, err := s.look(name)
		if err != nil {
			s.mu.Unlock()
			return Status{}, err
		} else if status := b.status; status.State == Ready {
			s.mu.Unlock()
			return status, nil
		}
		if b.build == nil {
			b.build = &attempt{done: make(chan struct{})}
			b.status.State = Building
			manifest := b.status.Manifest
			s.working.Go(func() { s.finish(b, s.make(s.lifetime, team, b, manifest)) })
		}
		build := b.build
		s.mu.Unlock()
		select {
		case <-build.done:
		case <-ctx.Done():
			return Status{}, ctx.Err()
		}
		if build.err != nil {
			return Status{}, build.err
		}
	}
}

func (s *Service) finish(b *builtIn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		slog.Error("a template build failed", "template", b.status.Manifest.Name, "error", err)
		if f := errdefs.From(err); f.Code != errdefs.TemplateFailed || f.Hint == "" {
			err = errdefs.New(errdefs.TemplateFailed, "the template %s could not be built: %v", b.status.Manifest.Name, err).
				WithHint("run `paddock doctor`, then try again")
		}
	}
	b.build.err = err
	close(b.build.done)
	b.build = nil
}
