package e2b

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// buildInfo describes a build, or the template version that a build made. E2B does not tell the two apart.
type buildInfo struct {
	BuildID     string    `json:"buildID"`
	Status      string    `json:"status"`
	CreatedAt   time.Time `json:"createdAt"`
	UpdatedAt   time.Time `json:"updatedAt"`
	CPUs        int       `json:"cpuCount"`
	MemoryMB    int64     `json:"memoryMB"`
	DiskMB      int64     `json:"diskSizeMB"`
	EnvdVersion string    `json:"envdVersion"`
	Tags        []string  `json:"tags"`
}

type templateInfo struct {
	buildInfo

	ID           string     `json:"templateID"`
	Names        []string   `json:"names"`
	Aliases      []string   `json:"aliases"`
	Description  string     `json:"description,omitempty"`
	Public       bool       `json:"public"`
	BuiltIn      bool       `json:"isDefault"`
	BuildStatus  string     `json:"buildStatus"`
	BuildCount   int        `json:"buildCount"`
	DefaultBuild *buildInfo `json:"defaultBuild,omitempty"`

	// Clients require these fields, but Paddock does not record them.
	CreatedBy     *empty     `json:"createdBy"`
	LastSpawnedAt *time.Time `json:"lastSpawnedAt"`
	SpawnCount    int        `json:"spawnCount"`
}

// templateCatalog has every template version that a team can use, and the team's builds.
type templateCatalog struct {
	// versions has the built-in templates first, and then the team's versions of each template from newest to oldest.
	versions []templates.Status
	// builds is ordered from oldest to newest.
	builds []*database.Build
}

func isBuiltIn(version templates.Status) bool { return version.CreatedAt.IsZero() }

func buildSortKey(build *database.Build) (time.Time, string) { return build.CreatedAt, build.ID }

func (s *server) loadCatalog(c *call) (*templateCatalog, error) {
	versions, err := s.Templates.List(c.Context(), c.caller)
	if err != nil {
		return nil, err
	}
	list := listing[*database.Build]{
		fetch: func(page database.Page) ([]*database.Build, error) {
			return s.Templates.ListBuilds(c.Context(), c.caller, page)
		},
		sortKey: buildSortKey,
	}
	builds, err := list.all()
	if err != nil {
		return nil, err
	}
	return &templateCatalog{versions: versions, builds: builds}, nil
}

// findInCatalog loads the catalog, and returns the name that a template has in it. The template need not have the
// default tag.
func (s *server) findInCatalog(c *call, text string) (*templateCatalog, string, error) {
	catalog, err := s.loadCatalog(c)
	if err != nil {
		return nil, "", err
	}
	if name := bareName(text); len(catalog.versionsOf(name)) > 0 {
		return catalog, name, nil
	}

	// The text may be an alias, or one of E2B's names for a built-in template.
	ref, err := s.resolveTemplate(c.Context(), c.caller, text)
	if err != nil {
		return nil, "", err
	}
	version, err := s.Templates.Get(c.Context(), c.caller, ref)
	if err != nil {
		return nil, "", err
	}
	name := version.Manifest.Name
	if len(catalog.versionsOf(name)) == 0 { // its build finished after the catalog was loaded
		catalog.versions = append(catalog.versions, version)
	}
	return catalog, name, nil
}

// teamNames returns the sorted names of the team's own templates.
func (t *templateCatalog) teamNames() []string {
	var names []string
	for _, version := range t.versions {
		if !isBuiltIn(version) {
			names = append(names, version.Manifest.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// versionsOf returns a template's versions, newest first. A team's versions hide a built-in template of the same name.
func (t *templateCatalog) versionsOf(name string) []templates.Status {
	var versions []templates.Status
	for _, version := range t.versions {
		if version.Manifest.Name == name {
			versions = append(versions, version)
		}
	}
	if len(versions) > 1 && isBuiltIn(versions[0]) {
		return versions[1:]
	}
	return versions
}

// describeTemplate describes a template by its default version, or by its newest version if it has no default.
func (t *templateCatalog) describeTemplate(name string) templateInfo {
	versions := t.versionsOf(name)
	defaultIndex := slices.IndexFunc(versions, func(version templates.Status) bool {
		return isBuiltIn(version) || slices.Contains(version.Tags, image.Latest)
	})
	shown := versions[max(defaultIndex, 0)]

	info := templateInfo{
		buildInfo:   t.describeVersion(shown),
		ID:          name,
		Names:       []string{name},
		Aliases:     []string{name},
		Description: shown.Manifest.Description,
		BuiltIn:     isBuiltIn(shown),
		BuildStatus: buildReady,
		BuildCount:  len(versions),
	}
	if defaultIndex >= 0 {
		info.DefaultBuild = new(info.buildInfo)
	}
	oldest := versions[len(versions)-1]
	info.CreatedAt = t.describeVersion(oldest).CreatedAt
	return info
}

// describeVersion describes a version as the last build that made it.
func (t *templateCatalog) describeVersion(version templates.Status) buildInfo {
	manifest := version.Manifest
	digest := manifest.Digest()

	// Clients need a build ID even for a built-in template, or for a version whose build record has been pruned.
	buildID := ids.Derive(ids.Build, manifest.Name+digest)
	for _, build := range t.builds {
		if build.Digest == digest {
			buildID = build.ID
		}
	}

	createdAt := cmp.Or(version.CreatedAt, time.Unix(0, 0).UTC())
	return buildInfo{
		BuildID:     uuidFromBuildID(buildID),
		Status:      buildReady,
		CreatedAt:   createdAt,
		UpdatedAt:   createdAt,
		CPUs:        manifest.Resources.Cores(),
		MemoryMB:    manifest.Resources.Memory >> 20,
		DiskMB:      manifest.Resources.Disk >> 20,
		EnvdVersion: envdVersion,
		Tags:        mapSlice(version.Tags, translateTag),
	}
}

// describeBuild describes a build of the named template. A build that made no version has no resources.
func (t *templateCatalog) describeBuild(name string, build *database.Build) buildInfo {
	var info buildInfo
	for _, version := range t.versionsOf(name) {
		if version.Manifest.Digest() == build.Digest {
			info = t.describeVersion(version)
			break
		}
	}

	// If several builds made the same version, its tags belong to the last of them.
	id := uuidFromBuildID(build.ID)
	if info.BuildID != id {
		info.Tags = []string{}
	}
	info.BuildID = id
	info.Status = buildState(build)
	info.CreatedAt = build.CreatedAt
	info.UpdatedAt = cmp.Or(build.EndedAt, build.CreatedAt)
	return info
}

// buildsBefore returns the builds that are older than a page's start, newest first.
func (t *templateCatalog) buildsBefore(page database.Page) []*database.Build {
	var builds []*database.Build
	for _, build := range slices.Backward(t.builds) {
		if page.AfterID == "" || build.CreatedAt.Before(page.AfterTime) {
			builds = append(builds, build)
		}
	}
	return builds
}
