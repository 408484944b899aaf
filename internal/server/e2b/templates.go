package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

type (
	version struct {
		Build       string    `json:"buildID"`
		Status      string    `json:"status"`
		CreatedAt   time.Time `json:"createdAt"`
		UpdatedAt   time.Time `json:"updatedAt"`
		CPUs        int       `json:"cpuCount"`
		MemoryMB    int64     `json:"memoryMB"`
		DiskMB      int64     `json:"diskSizeMB"`
		EnvdVersion string    `json:"envdVersion"`
		Tags        []string  `json:"tags"`
	}
	templateInfo struct {
		version
		ID          string   `json:"templateID"`
		Names       []string `json:"names"`
		Aliases     []string `json:"aliases"`
		Description string   `json:"description,omitempty"`
		Public      bool     `json:"public"`
		BuiltIn     bool     `json:"isDefault"`
		BuildStatus string   `json:"buildStatus"`
		Builds      int      `json:"buildCount"`
		Default     *version `json:"defaultBuild,omitempty"`
		// These are required, and are not kept.
		CreatedBy *none      `json:"createdBy"`
		SpawnedAt *time.Time `json:"lastSpawnedAt"`
		Spawns    int        `json:"spawnCount"`
	}
	tagsRequest struct {
		// Target is given to add tags, and Name to remove them.
		Target string   `json:"target"`
		Name   string   `json:"name"`
		Tags   []string `json:"tags"`
	}
	publishRequest struct {
		Public bool `json:"public"`
	}
	tag struct {
		Tag       string    `json:"tag"`
		Build     string    `json:"buildID"`
		CreatedAt time.Time `json:"createdAt"`
	}
)

func (s *server) templateRoutes() {
	for _, prefix := range []string{"", "/v2"} {
		route(s, "GET "+prefix+"/templates?teamID&limit&nextToken", http.StatusOK, s.listTemplates)
		route(s, "PATCH "+prefix+"/templates/{template}", http.StatusOK, func(c *call, in *publishRequest) (any, error) {
			if in.Public {
				return nil, unsupported("public templates", "give another team a copy, with `paddock template export`")
			}
			info, err := s.describeTemplate(c, c.PathValue("template"))
			return map[string]any{"names": info.Names}, err
		})
	}
	route(s, "GET /v2/templates/{template}", http.StatusOK, func(c *call, _ *none) (any, error) {
		return s.describeTemplate(c, c.PathValue("template"))
	})
	route(s, "GET /templates/{template}/{part}?statuses&tags&limit&nextToken", http.StatusOK, s.templatePart)
	route(s, "POST /templates/tags", http.StatusCreated, s.assignTags)
	route(s, "DELETE /templates/tags", http.StatusNoContent, func(c *call, in *tagsRequest) (_ any, err error) {
		for i := 0; i < len(in.Tags) && err == nil && !idempotency.AlreadyDone(c.Context()); i++ {
			// A tag that is empty or has a digest in it would name more.
			err = image.ValidateTag(in.Tags[i])
			if err == nil {
				err = s.Templates.Delete(idempotency.WithSeed(c.Context(), in.Tags[i]), c.key, nameOf(in.Name)+":"+swapTag(in.Tags[i]))
			}
		}
		return nil, err
	})
	route(s, "DELETE /templates/{template}", http.StatusNoContent, func(c *call, _ *none) (any, error) {
		name := nameOf(c.PathValue("template"))
		err := s.Templates.Delete(c.Context(), c.key, name)
		if errdefs.Is(err, errdefs.TemplateNotFound) {
			err = s.Snapshots.Delete(c.Context(), c.key, name)
		}
		return nil, err
	})
}

// catalogue is all that a team can start from.
type catalogue struct {
	versions []templates.Status
	builds   []*database.Build
}

func (s *server) catalogue(c *call) (all catalogue, err error) {
	if all.versions, err = s.Templates.List(c.Context(), c.key); err == nil {
		all.builds, err = s.buildListing(c).all()
	}
	return all, err
}

func (s *server) buildListing(c *call) listing[*database.Build] {
	return listing[*database.Build]{
		fetch: func(page database.Page) ([]*database.Build, error) {
			return s.Templates.ListBuilds(c.Context(), c.key, page)
		},
		place: func(b *database.Build) (time.Time, string) { return b.CreatedAt, b.ID },
	}
}

func (all catalogue) version(status templates.Status) version {
	m := status.Manifest
	digest := status.Manifest.Digest()
	// A built-in template has no build, and an old one's is forgotten.
	build := ids.Derive(ids.Build, m.Name+digest)
	for _, b := range all.builds {
		if b.Digest == digest {
			build = b.ID
		}
	}
	at := cmp.Or(status.CreatedAt, time.Unix(0, 0).UTC())
	return version{
		Build: uuidOf(build), Status: "ready", CreatedAt: at, UpdatedAt: at, EnvdVersion: envdVersion, Tags: each(status.Tags, swapTag),
		CPUs: m.Resources.Cores(), MemoryMB: m.Resources.Memory >> 20, DiskMB: m.Resources.Disk >> 20,
	}
}

// of lists the versions of a name, newest first. The team's hide one that is built in.
func (all catalogue) of(name string) []templates.Status {
	named := slices.DeleteFunc(slices.Clone(all.versions), func(v templates.Status) bool { return v.Manifest.Name != name })
	if len(named) > 1 && named[0].CreatedAt.IsZero() {
		return named[1:]
	}
	return named
}

// describe goes by the default version, or else the newest.
func (all catalogue) describe(name string) templateInfo {
	named := all.of(name)
	i := slices.IndexFunc(named, func(v templates.Status) bool { return v.CreatedAt.IsZero() || slices.Contains(v.Tags, image.Latest) })
	shown := named[max(i, 0)]
	info := templateInfo{
		version: all.version(shown), ID: name, Names: []string{name}, Aliases: []string{name}, Description: shown.Manifest.Description,
		BuiltIn: shown.CreatedAt.IsZero(), BuildStatus: "ready", Builds: len(named),
	}
	if i >= 0 {
		info.Default = new(info.version)
	}
	info.CreatedAt = all.version(named[len(named)-1]).CreatedAt
	return info
}

// find returns the name under which the catalogue has a template, whatever tags that has.
func (s *server) find(c *call, text string) (catalogue, string, error) {
	all, err := s.catalogue(c)
	if name := nameOf(text); err != nil || len(all.of(name)) > 0 {
		return all, name, err
	}
	ref, err := s.reference(c.Context(), c.key, text)
	if err != nil {
		return all, "", err
	}
	status, err := s.Templates.Get(c.Context(), c.key, ref)
	if err == nil && len(all.of(status.Manifest.Name)) == 0 { // it has been built just now
		all.versions = append(all.versions, status)
	}
	return all, status.Manifest.Name, err
}

func (s *server) describeTemplate(c *call, text string) (templateInfo, error) {
	all, name, err := s.find(c, text)
	if err != nil {
		return templateInfo{}, err
	}
	return all.describe(name), nil
}

// listTemplates has the team's own, by name.
func (s *server) listTemplates(c *call, _ *none) (any, error) {
	all, err := s.catalogue(c)
	var names []string
	for _, v := range all.versions {
		if !v.CreatedAt.IsZero() {
			names = append(names, v.Manifest.Name)
		}
	}
	slices.Sort(names)
	l := listing[string]{
		fetch: func(page database.Page) ([]string, error) {
			return slices.DeleteFunc(slices.Compact(slices.Clone(names)), func(name string) bool { return name <= page.AfterID }), err
		},
		place: func(name string) (time.Time, string) { return time.Unix(0, 0), name },
	}
	if c.URL.Path == "/templates" {
		names, err = l.all()
	} else {
		names, err = l.page(c)
	}
	return each(names, all.describe), err
}

// templatePart serves the routes that no pattern can tell apart, since a template may be named "aliases".
func (s *server) templatePart(c *call, _ *none) (any, error) {
	name := c.PathValue("template")
	part := c.PathValue("part")
	if name == "aliases" {
		_, _, err := s.source(c.Context(), c.key, part)
		if errdefs.Is(err, errdefs.TemplateNotFound) && !strings.Contains(part, ":") {
			_, _, err = s.find(c, part)
		}
		return map[string]any{"templateID": nameOf(part), "public": false}, err
	}
	all, name, err := s.find(c, name)
	switch {
	case err != nil:
		return nil, err
	case part == "builds":
		return s.listBuilds(c, all, name)
	case part != "tags":
		return nil, unsupported(fmt.Sprintf("a template's %.40q", part), "see docs/e2b.md")
	}
	tags := []tag{}
	for _, v := range each(all.of(name), all.version) {
		for _, name := range v.Tags {
			tags = append(tags, tag{Tag: name, Build: v.Build, CreatedAt: v.CreatedAt})
		}
	}
	return tags, nil
}

// listBuilds has those that are on record, newest first. One that made no version has no size.
func (s *server) listBuilds(c *call, all catalogue, name string) (any, error) {
	describe := func(b *database.Build) version {
		v := version{Tags: []string{}}
		if i := slices.IndexFunc(all.of(name), func(v templates.Status) bool { return v.Manifest.Digest() == b.Digest }); i >= 0 {
			v = all.version(all.of(name)[i])
		}
		if v.Build != uuidOf(b.ID) { // a later build has made the same version
			v.Tags = []string{}
		}
		v.Build = uuidOf(b.ID)
		v.Status = statusOf(b)
		v.CreatedAt = b.CreatedAt
		v.UpdatedAt = cmp.Or(b.EndedAt, b.CreatedAt)
		return v
	}
	statuses := c.list("statuses")
	tags := c.list("tags")
	l := s.buildListing(c)
	l.fetch = func(page database.Page) ([]*database.Build, error) {
		older := slices.DeleteFunc(slices.Clone(all.builds), func(b *database.Build) bool { return page.AfterID != "" && !b.CreatedAt.Before(page.AfterTime) })
		slices.Reverse(older)
		return older, nil
	}
	l.keep = func(b *database.Build) bool {
		return nameOf(b.Template) == name && (len(statuses) == 0 || slices.Contains(statuses, statusOf(b))) &&
			(len(tags) == 0 || slices.ContainsFunc(describe(b).Tags, func(tag string) bool { return slices.Contains(tags, tag) }))
	}
	builds, err := l.page(c)
	return each(builds, describe), err
}

func (s *server) assignTags(c *call, in *tagsRequest) (any, error) {
	ref, err := s.reference(c.Context(), c.key, in.Target)
	for _, name := range in.Tags {
		err = cmp.Or(err, image.ValidateTag(name))
	}
	var status templates.Status
	for i := 0; i < len(in.Tags) && err == nil; i++ {
		status, err = s.Templates.Tag(c.Context(), c.key, ref, swapTag(in.Tags[i]))
	}
	if err == nil && len(in.Tags) == 0 {
		err = errdefs.New(errdefs.Invalid, "there are no tags").WithHint("give at least one")
	}
	if err != nil {
		return nil, err
	}
	all, err := s.catalogue(c)
	return map[string]any{"buildID": all.version(status).Build, "tags": in.Tags}, err
}
