package templates

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// BuiltIns has the templates that every team can use. Their images are in a cache that several servers may share.
type BuiltIns struct {
	cache     image.Cache
	debian    debian.Source
	harnesses *catalog.Catalog
	// byName does not change after Load.
	byName map[string]*builtIn
	// artifacts is nil unless the runners are on other hosts.
	artifacts ArtifactCache

	// mu guards the status and the build of every template.
	mu sync.Mutex
}

// builtIn is one built-in template. It is made in one of three ways: the base template is bootstrapped from Debian,
// others are built from a Dockerfile on the base template, and the rest add a harness to one of those.
type builtIn struct {
	// key is the template's key in the cache. It is a hash of the sources, so changed sources are built again.
	key string
	// portableKey is like key, but leaves out where Debian came from. It finds a template that another host has built.
	portableKey string

	// parent names the template that this one is built on. It is empty for the base template.
	parent string
	// Either source or harness is set.
	source   fs.FS
	harness  *catalog.Harness
	settings paddock.TemplateSettings

	status Status
	// build is set while this server is building the template.
	build *builtInBuild
}

type builtInBuild struct {
	done chan struct{}
	// err is valid once done is closed.
	err error
}

// Load reads the sources of the built-in templates, which have one directory for each template. It builds nothing.
func Load(sources fs.FS, cache image.Cache, from debian.Source, harnesses *catalog.Catalog) (*BuiltIns, error) {
	dirs, err := fs.ReadDir(sources, ".")
	if err != nil {
		return nil, fmt.Errorf("list the templates' sources: %w", err)
	}
	base, err := loadBase(sources, from)
	if err != nil {
		return nil, err
	}

	b := &BuiltIns{cache: cache, debian: from, harnesses: harnesses, byName: map[string]*builtIn{}}
	for _, dir := range dirs {
		template := base
		if dir.Name() != image.Default {
			template, err = loadDerived(sources, dir.Name(), base)
			if err != nil {
				return nil, err
			}
		}
		b.byName[dir.Name()] = template

		for _, harness := range harnesses.All() {
			if harness.Installs() {
				variant := template.withHarness(dir.Name(), harness)
				b.byName[variant.status.Manifest.Name] = variant
			}
		}
	}
	return b, nil
}

// The bytes that the next three functions hash must not change, or every server would build its templates again.

func loadBase(sources fs.FS, from debian.Source) (*builtIn, error) {
	source, err := fs.Sub(sources, image.Default)
	if err != nil {
		return nil, fmt.Errorf("open the base template's source: %w", err)
	}
	base := &builtIn{source: source, status: Status{State: Missing}}
	if err := json.Unmarshal([]byte(base.file("template.json")), &base.status.Manifest); err != nil {
		return nil, fmt.Errorf("decode the base template's manifest: %w", err)
	}

	files := base.file("template.json") + base.file("setup.sh") + base.file("packages") + base.file("registries.sh")
	base.key = cacheKey(image.Default, fmt.Sprint(files, from, runtime.GOARCH))
	base.portableKey = cacheKey(image.Default, files+runtime.GOARCH)
	return base, nil
}

func loadDerived(sources fs.FS, name string, base *builtIn) (*builtIn, error) {
	source, err := fs.Sub(sources, name)
	if err != nil {
		return nil, fmt.Errorf("open the source of template %s: %w", name, err)
	}
	template := &builtIn{
		parent: image.Default,
		source: source,
		status: Status{State: Missing, Manifest: base.status.Manifest},
	}
	if err := json.Unmarshal([]byte(template.file("template.json")), &template.settings); err != nil {
		return nil, fmt.Errorf("decode the settings of template %s: %w", name, err)
	}
	applySettings(&template.status.Manifest, name, template.settings)

	keyOn := func(baseKey string) string {
		var inputs strings.Builder
		for _, file := range template.fileNames() {
			inputs.WriteString(baseKey + file + template.file(file))
		}
		return cacheKey(name, inputs.String())
	}
	template.key = keyOn(base.key)
	template.portableKey = keyOn(base.portableKey)
	return template, nil
}

// withHarness returns the template that adds a harness to t, which has the given name.
func (t *builtIn) withHarness(name string, harness *catalog.Harness) *builtIn {
	manifest := manifestWithHarness(t.status.Manifest, harness)
	return &builtIn{
		key:         cacheKey(manifest.Name, t.key+harness.Install()),
		portableKey: cacheKey(manifest.Name, t.portableKey+harness.Install()),
		parent:      name,
		harness:     harness,
		status:      Status{State: Missing, Manifest: manifest},
	}
}

func cacheKey(name, inputs string) string {
	return fmt.Sprintf("%s-%.8x", name, sha256.Sum256([]byte(inputs)))
}

func (t *builtIn) fileNames() []string {
	names, _ := fs.Glob(t.source, "*") // Only a malformed pattern fails.
	return names
}

// file returns the content of one of the template's source files, or "" if there is no such file.
func (t *builtIn) file(name string) string {
	content, _ := fs.ReadFile(t.source, name)
	return string(content)
}

// Peek returns a built-in template's manifest without building the template.
func (b *BuiltIns) Peek(name string) (*image.Manifest, error) {
	status, err := b.status(name)
	return &status.Manifest, err
}

// previousRegistries returns the registries of the cache's newest build of a template, from whatever sources.
func (b *BuiltIns) previousRegistries(name string) map[string][]string {
	keys := slices.DeleteFunc(b.cache.Keys(), func(key string) bool { return !strings.HasPrefix(key, name+"-") })
	slices.SortFunc(keys, func(x, y string) int { return cmp.Compare(b.cache.Age(x), b.cache.Age(y)) })
	for _, key := range keys {
		if manifest, _ := b.cache.Load(key); manifest != nil {
			return manifest.Registries
		}
	}
	return nil
}

// Includes reports whether a template is the present version of a built-in template.
func (b *BuiltIns) Includes(template *image.Manifest) bool {
	status, err := b.status(template.Name)
	return err == nil && status.Manifest.Digest() == template.Digest()
}

func (b *BuiltIns) has(name string) bool { return b.byName[name] != nil }

func (b *BuiltIns) namesWithoutHarness() []string {
	names := slices.Sorted(maps.Keys(b.byName))
	return slices.DeleteFunc(names, func(name string) bool { return b.byName[name].harness != nil })
}

// list describes the templates in order of name. It leaves out the many with a harness that nobody has asked for.
func (b *BuiltIns) list() ([]Status, error) {
	var statuses []Status
	for _, name := range slices.Sorted(maps.Keys(b.byName)) {
		status, err := b.status(name)
		if err != nil {
			return nil, err
		}
		if status.State != Missing || b.byName[name].harness == nil {
			statuses = append(statuses, status)
		}
	}
	return statuses, nil
}

func (b *BuiltIns) status(name string) (Status, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	template, err := b.refreshLocked(name)
	if err != nil {
		return Status{}, err
	}
	return template.status, nil
}

// refreshLocked returns a template with an up-to-date status. It reads the cache each time, because another server or
// the user may have changed the cache.
func (b *BuiltIns) refreshLocked(name string) (*builtIn, error) {
	template := b.byName[name]
	if template == nil {
		return nil, errdefs.New(errdefs.TemplateNotFound, "there is no built-in template %.80q", name)
	}
	if template.build != nil {
		return template, nil
	}

	built, err := b.cache.Load(template.key)
	if err != nil {
		return nil, err
	}
	if built != nil {
		template.status = Status{Manifest: *built, State: Ready}
		return template, nil
	}
	template.status = Status{Manifest: template.status.Manifest, State: Missing}
	template.status.Manifest.Image = ""
	return template, nil
}

// reportProgress notes a build's current step. The percentage never goes down.
func (b *BuiltIns) reportProgress(template *builtIn, step string, percent float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	template.status.Step = rpc.Sanitize(step)
	template.status.Percent = max(template.status.Percent, min(percent, 100))
}
