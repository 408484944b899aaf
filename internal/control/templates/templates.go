// Package templates finds templates by name, and builds a built-in one the
// first time that it is asked for.
package templates

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/internal/template/debian"
)

// State says whether a template can be used at once.
type State string

// The states.
const (
	Missing  State = "missing"
	Building State = "building"
	Ready    State = "ready"
)

// Status describes a template. The manifest has no image until it is Ready.
type Status struct {
	Manifest template.Manifest
	State    State
	// Step and Percent describe a build that is under way.
	Step    string
	Percent float64
}

// Gateway configures the network of a build.
type Gateway interface {
	ForBuild(archives []string) ([]byte, error)
	Trust() string
}

// Service holds the use cases of templates.
type Service struct {
	// Gateway must be set before the first build.
	Gateway Gateway

	cache  template.Cache
	fleet  *runners.Fleet
	debian debian.Source
	// lifetime ends the builds, which outlive the calls that began them.
	lifetime context.Context //nolint:containedctx // see above
	builds   sync.WaitGroup

	mu       sync.Mutex
	builtIns map[string]*builtIn
}

type builtIn struct {
	// key names the recipe in the cache, so that a changed one is built anew.
	key      string
	setup    string
	packages []string
	status   Status
	build    *build
}

type build struct {
	done chan struct{}
	err  error
}

// New reads the recipes in sources, a folder for each template.
func New(lifetime context.Context, sources fs.FS, cache template.Cache, fleet *runners.Fleet, source debian.Source) (*Service, error) {
	s := &Service{cache: cache, fleet: fleet, debian: source, lifetime: lifetime, builtIns: map[string]*builtIn{}}
	dirs, err := fs.ReadDir(sources, ".")
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		manifest, manifestErr := fs.ReadFile(sources, dir.Name()+"/template.json")
		setup, setupErr := fs.ReadFile(sources, dir.Name()+"/setup.sh")
		packages, packagesErr := fs.ReadFile(sources, dir.Name()+"/packages")
		recipe := sha256.Sum256(fmt.Append(nil, string(manifest), string(setup), string(packages), source, runtime.GOARCH))
		b := &builtIn{
			key: fmt.Sprintf("%s-%x", dir.Name(), recipe[:8]), setup: string(setup), packages: strings.Fields(string(packages)),
			status: Status{State: Missing},
		}
		if err := errors.Join(manifestErr, setupErr, packagesErr, json.Unmarshal(manifest, &b.status.Manifest)); err != nil {
			return nil, err
		}
		s.builtIns[dir.Name()] = b
	}
	return s, nil
}

// Wait returns when the builds have cleaned up after the end of the lifetime.
func (s *Service) Wait() { s.builds.Wait() }

// find looks in the cache each time, since another server or the user may have changed it.
func (s *Service) find(name string) (*builtIn, error) {
	b := s.builtIns[name]
	if b == nil {
		return nil, fault.New(fault.TemplateNotFound, "there is no template %.80q", name).
			Next("choose from: %s", strings.Join(slices.Sorted(maps.Keys(s.builtIns)), ", "))
	}
	if b.build != nil {
		return b, nil
	}
	built, err := s.cache.Load(b.key)
	b.status = Status{Manifest: b.status.Manifest, State: Missing}
	b.status.Manifest.Image = ""
	if built != nil {
		b.status = Status{Manifest: *built, State: Ready}
	}
	return b, err
}

func (s *Service) status(name string) (Status, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := s.find(name)
	if err != nil {
		return Status{}, err
	}
	return b.status, nil
}

// Peek returns a template's manifest without building it.
func (s *Service) Peek(name string) (*template.Manifest, error) {
	status, err := s.status(name)
	return &status.Manifest, err
}

// Get describes a template.
func (s *Service) Get(caller *keys.Key, name string) (Status, error) {
	if err := caller.Require(keys.Read); err != nil {
		return Status{}, err
	}
	return s.status(name)
}

// List describes every template.
func (s *Service) List(caller *keys.Key) ([]Status, error) {
	var all []Status
	for _, name := range slices.Sorted(maps.Keys(s.builtIns)) {
		status, err := s.Get(caller, name)
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}

// Prepare returns a template that is ready, and waits for its build if need be.
func (s *Service) Prepare(ctx context.Context, caller *keys.Key, name string) (*template.Manifest, error) {
	if err := caller.Require(keys.Manage); err != nil {
		return nil, err
	}
	for {
		ready, build, err := s.readyOrBuild(name)
		if build == nil {
			return ready, err
		}
		select {
		case <-build.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if build.err != nil {
			return nil, build.err
		}
	}
}

func (s *Service) readyOrBuild(name string) (*template.Manifest, *build, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := s.find(name)
	switch {
	case err != nil:
		return nil, nil, err
	case b.status.State == Ready:
		manifest := b.status.Manifest
		return &manifest, nil, nil
	case b.build == nil:
		b.build, b.status.State = &build{done: make(chan struct{})}, Building
		builder := &builder{service: s, recipe: b, manifest: b.status.Manifest}
		s.builds.Go(func() { s.finish(b, builder.run(s.lifetime)) })
	}
	return nil, b.build, nil
}

func (s *Service) finish(b *builtIn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		slog.Error("a template build failed", "template", b.status.Manifest.Name, "error", err)
		if !fault.Is(err, fault.TemplateFailed) {
			err = fault.New(fault.TemplateFailed, "the template %s could not be built: %v", b.status.Manifest.Name, err).
				Next("run `paddock doctor`, then try again")
		}
	}
	b.build.err = err
	close(b.build.done)
	b.build = nil
}
