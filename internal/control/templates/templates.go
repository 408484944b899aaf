// Package templates finds templates by name, keeps those that teams build, and
// builds a built-in one the first time that it is asked for.
package templates

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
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
	Manifest image.Manifest
	State    State
	// Step and Percent describe a build that is under way.
	Step    string
	Percent float64
	// A built-in one has neither of these.
	Tags      []string
	CreatedAt time.Time

	// on is set for a team's template to which harness has yet to be added.
	on      *image.Manifest
	harness *catalog.Harness
	// locked is why Manifest lacks its variables. Such a template can be described and deleted, but not used.
	locked error
}

// Store is what the service needs of the database.
type Store interface {
	Commit(ctx context.Context, w database.ChangeSet) error
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	PinnedSnapshot(ctx context.Context, holder string) (*sandbox.Snapshot, error)
	ImageSnapshots(ctx context.Context, digest string) ([]*sandbox.Snapshot, error)
	SaveTemplate(ctx context.Context, t *database.Template, image string, events ...*audit.Event) error
	Templates(ctx context.Context, team, name string) ([]*database.Template, error)
	DeleteTemplates(ctx context.Context, versions []*database.Template, events ...*audit.Event) error
	DeleteTag(ctx context.Context, t *database.Template, tag string, events ...*audit.Event) error
	SaveBuild(ctx context.Context, b *database.Build, log []byte, events ...*audit.Event) error
	Build(ctx context.Context, team, id string) (*database.Build, error)
	BuildLog(ctx context.Context, id string) ([]byte, error)
	Builds(ctx context.Context, team string, page database.Page) ([]*database.Build, error)
	ActiveBuilds(ctx context.Context) ([]*database.Build, error)
}

// Config is what builds need. It must be set before the first.
type Config struct {
	Store     Store
	Builder   *builder.Builder
	Planner   *network.Planner
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Pools     *warmpool.Pools
	Ring      *keyring.Ring
	// Web reaches the outside by the gateway's rules for addresses.
	Web http.RoundTripper
	// Aliases has the template that the operator has a name stand for, as of an image that cannot be pulled.
	Aliases map[string]string
	// PurgeWarmCheckpoints removes what the host has of booted templates.
	PurgeWarmCheckpoints func() error
	// ForgetImage removes what other hosts have of an image.
	ForgetImage func(digest string)
	Replicas    *cluster.Group
}

// Service holds the use cases of templates.
type Service struct {
	Config
	*BuiltIns

	// lifetime ends the builds, which outlive the calls that began them.
	lifetime context.Context //nolint:containedctx // see above
	working  sync.WaitGroup
	// places bounds the builds that run at once.
	places chan struct{}
	// using is held shared while an image in the home may be needed that no record names.
	using     sync.RWMutex
	fetching  sync.Mutex
	equipping singleflight.Group
	// running has each *run by its ID.
	running     sync.Map
	visit       cluster.Call[visiting, sight]
	tellShelved func(key string)
}

// New returns a service that builds until lifetime ends.
func New(lifetime context.Context, builtIns *BuiltIns) *Service {
	return &Service{BuiltIns: builtIns, lifetime: lifetime, places: make(chan struct{}, maxRunning)}
}

// Wait returns when the builds have cleaned up after the end of the lifetime.
func (s *Service) Wait() { s.working.Wait() }

func statusOf(t *database.Template) (Status, error) {
	status := Status{State: Ready, Tags: t.Tags, CreatedAt: t.CreatedAt, locked: t.DecryptErr}
	if t.DecryptErr != nil {
		status.Manifest.KnownDigest = t.Digest
	}
	return status, json.Unmarshal(t.Manifest, &status.Manifest)
}

// own finds the version of a team's template that a reference names, or nil, and all versions of that name.
func (s *Service) own(ctx context.Context, team string, ref image.Reference) (*database.Template, []*database.Template, error) {
	versions, err := s.Store.Templates(ctx, team, cmp.Or(ref.Name, " "))
	for _, t := range versions {
		if ref.Digest != "" && strings.HasPrefix(t.Digest, ref.Digest) || ref.Digest == "" && slices.Contains(t.Tags, cmp.Or(ref.Tag, image.Latest)) {
			return t, versions, err
		}
	}
	return nil, versions, err
}

// find prefers a template's own name to an alias.
func (s *Service) find(ctx context.Context, team, text string) (Status, error) {
	if i := strings.LastIndexByte(text, '+'); i >= 0 && !strings.ContainsAny(text[i:], ":@") {
		base, err := s.find(ctx, team, text[:i])
		if err != nil {
			return base, err
		}
		return s.equipment(ctx, team, base, text[i+1:])
	}
	status, err := s.named(ctx, team, text)
	if alias := cmp.Or(s.Aliases[text], s.Aliases[strings.TrimSuffix(text, ":"+image.Latest)], s.Aliases[text+":"+image.Latest]); alias != "" && errdefs.Is(err, errdefs.TemplateNotFound) {
		// Not a name that is unknown, which a build would go on to pull.
		if status, err = s.named(ctx, team, alias); errdefs.Is(err, errdefs.TemplateNotFound) {
			err = errdefs.New(errdefs.Invalid, "the operator has %.80q stand for the template %q, and the team has none of that name", text, alias).WithHint("build it first")
		}
	}
	return status, err
}

// named prefers a team's own template to a built-in one of its name.
func (s *Service) named(ctx context.Context, team, text string) (Status, error) {
	ref := image.ParseReference(text)
	t, versions, err := s.own(ctx, team, ref)
	if err != nil {
		return Status{}, err
	} else if t != nil {
		return statusOf(t)
	}
	if s.recipes[ref.Name] != nil && cmp.Or(ref.Tag, image.Latest) == image.Latest {
		if status, err := s.status(ref.Name); ref.Digest == "" || strings.HasPrefix(status.Manifest.Digest(), ref.Digest) {
			return status, err
		}
	}
	choices := slices.DeleteFunc(slices.Sorted(maps.Keys(s.recipes)), func(name string) bool { return s.recipes[name].harness != nil })
	if len(versions) > 0 {
		choices = nil
	}
	for _, t := range versions {
		for _, tag := range t.Tags {
			choices = append(choices, t.Name+":"+tag)
		}
	}
	return Status{}, errdefs.New(errdefs.TemplateNotFound, "there is no template %.80q", text).
		WithHint("choose from: %s; `paddock template ls` has them all, and `paddock template build` makes one", strings.Join(choices, ", "))
}

// Describe returns a template's manifest without building it.
func (s *Service) Describe(ctx context.Context, team, ref string) (*image.Manifest, error) {
	status, err := s.find(ctx, team, ref)
	return &status.Manifest, err
}

// Get describes a template.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, ref string) (Status, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return Status{}, err
	}
	return s.find(ctx, caller.Team, ref)
}

// List describes the built-in templates, and then every version of the team's own.
func (s *Service) List(ctx context.Context, caller *apikey.Key) (all []Status, err error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	versions, err := s.Store.Templates(ctx, caller.Team, "")
	add := func(status Status, failure error) {
		all = append(all, status)
		err = cmp.Or(err, failure)
	}
	for _, name := range slices.Sorted(maps.Keys(s.recipes)) {
		add(s.status(name))
	}
	for _, t := range versions {
		add(statusOf(t))
	}
	return slices.DeleteFunc(all, func(status Status) bool { return !listed(status) }), err
}

// Prepare returns a template that is ready, and waits for its build if need be.
func (s *Service) Prepare(ctx context.Context, caller *apikey.Key, ref string) (Status, error) {
	if err := caller.Require(apikey.Manage); err != nil {
		return Status{}, err
	}
	status, err := s.find(ctx, caller.Team, ref)
	if err == nil {
		err = status.locked
	}
	if err != nil || status.State == Ready {
		return status, err
	} else if status.on != nil {
		return s.equipOwn(ctx, caller, status)
	}
	return s.provide(ctx, caller.Team, status.Manifest.Name)
}

// Provide is Prepare for a sandbox. With presets it builds the built-in base too, whose tools name the registries.
func (s *Service) Provide(ctx context.Context, caller *apikey.Key, ref string, presets bool) (*image.Manifest, error) {
	status, err := s.Prepare(ctx, caller, ref)
	if err == nil && presets {
		_, err = s.provide(ctx, caller.Team, image.Default)
	}
	return &status.Manifest, err
}
