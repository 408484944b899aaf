package e2b

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
)

type templateUpdate struct {
	Public bool `json:"public"`
}

type templateNames struct {
	Names []string `json:"names"`
}

type aliasInfo struct {
	Template string `json:"templateID"`
	Public   bool   `json:"public"`
}

type tagsRequest struct {
	// Target names the template version when adding tags, and Name names the template when removing them.
	Target string   `json:"target"`
	Name   string   `json:"name"`
	Tags   []string `json:"tags"`
}

type tagsReply struct {
	BuildID string   `json:"buildID"`
	Tags    []string `json:"tags"`
}

type tagInfo struct {
	Tag       string    `json:"tag"`
	BuildID   string    `json:"buildID"`
	CreatedAt time.Time `json:"createdAt"`
}

func (s *server) addTemplateRoutes() {
	addRoute(s, "GET /templates?teamID&limit&nextToken", http.StatusOK, s.listAllTemplates)
	addRoute(s, "PATCH /templates/{template}", http.StatusOK, s.updateTemplate)
	addRoute(s, "GET /v2/templates?teamID&limit&nextToken", http.StatusOK, s.listTemplates)
	addRoute(s, "PATCH /v2/templates/{template}", http.StatusOK, s.updateTemplate)
	addRoute(s, "GET /v2/templates/{template}", http.StatusOK, s.getTemplate)
	addRoute(s, "GET /templates/{template}/{part}?statuses&tags&limit&nextToken", http.StatusOK, s.getTemplatePart)
	addRoute(s, "POST /templates/tags", http.StatusCreated, s.addTags)
	addRoute(s, "DELETE /templates/tags", http.StatusNoContent, s.removeTags)
	addRoute(s, "DELETE /templates/{template}", http.StatusNoContent, s.deleteTemplate)
}

// listAllTemplates is the list in version 1 of the API, which has no pages.
func (s *server) listAllTemplates(c *call, _ *empty) (any, error) {
	catalog, err := s.loadCatalog(c)
	if err != nil {
		return nil, err
	}
	return mapSlice(catalog.teamNames(), catalog.describeTemplate), nil
}

// listTemplates returns a page of the team's own templates, ordered by name.
func (s *server) listTemplates(c *call, _ *empty) (any, error) {
	catalog, err := s.loadCatalog(c)
	if err != nil {
		return nil, err
	}
	list := listing[string]{
		fetch: func(page database.Page) ([]string, error) {
			return slices.DeleteFunc(catalog.teamNames(), func(name string) bool { return name <= page.AfterID }), nil
		},
		sortKey: func(name string) (time.Time, string) { return time.Unix(0, 0), name },
	}
	names, err := list.page(c)
	return mapSlice(names, catalog.describeTemplate), err
}

func (s *server) getTemplate(c *call, _ *empty) (any, error) {
	catalog, name, err := s.findInCatalog(c, c.PathValue("template"))
	if err != nil {
		return nil, err
	}
	return catalog.describeTemplate(name), nil
}

// updateTemplate changes nothing. Its only setting is whether the template is public, and no template is.
func (s *server) updateTemplate(c *call, in *templateUpdate) (any, error) {
	if in.Public {
		return nil, errUnsupported("public templates", "give another team a copy with `paddock template export`")
	}
	_, name, err := s.findInCatalog(c, c.PathValue("template"))
	if err != nil {
		return nil, err
	}
	return templateNames{Names: []string{name}}, nil
}

// deleteTemplate also deletes snapshots, which are templates on E2B.
func (s *server) deleteTemplate(c *call, _ *empty) (any, error) {
	name := bareName(c.PathValue("template"))
	err := s.Templates.Delete(c.Context(), c.caller, name)
	if errdefs.Is(err, errdefs.TemplateNotFound) {
		return nil, s.Snapshots.Delete(c.Context(), c.caller, name)
	}
	return nil, err
}

// getTemplatePart serves /templates/aliases/NAME, /templates/NAME/builds and /templates/NAME/tags. They share a route
// because a mux rejects patterns that overlap.
func (s *server) getTemplatePart(c *call, _ *empty) (any, error) {
	template, part := c.PathValue("template"), c.PathValue("part")
	if template == "aliases" {
		return s.getAlias(c, part)
	}

	catalog, name, err := s.findInCatalog(c, template)
	if err != nil {
		return nil, err
	}
	switch part {
	case "builds":
		return listBuilds(c, catalog, name)
	case "tags":
		return listTags(catalog, name), nil
	}
	return nil, errUnsupported(fmt.Sprintf("a template's %.40q", part), "see docs/e2b.md")
}

// getAlias tells a client whether a name exists. A name without a tag exists if the template has any version.
func (s *server) getAlias(c *call, alias string) (any, error) {
	_, _, err := s.resolveSource(c.Context(), c.caller, alias)
	if errdefs.Is(err, errdefs.TemplateNotFound) && !strings.Contains(alias, ":") {
		_, _, err = s.findInCatalog(c, alias)
	}
	if err != nil {
		return nil, err
	}
	return aliasInfo{Template: bareName(alias)}, nil
}

// listBuilds returns a page of a template's builds, newest first.
func listBuilds(c *call, catalog *templateCatalog, name string) ([]buildInfo, error) {
	states := c.queryList("statuses")
	tags := c.queryList("tags")
	describe := func(build *database.Build) buildInfo { return catalog.describeBuild(name, build) }
	isWantedTag := func(tag string) bool { return slices.Contains(tags, tag) }

	list := listing[*database.Build]{
		fetch:   func(page database.Page) ([]*database.Build, error) { return catalog.buildsBefore(page), nil },
		sortKey: buildSortKey,
		filter: func(build *database.Build) bool {
			if bareName(build.Template) != name {
				return false
			}
			if len(states) > 0 && !slices.Contains(states, buildState(build)) {
				return false
			}
			return len(tags) == 0 || slices.ContainsFunc(describe(build).Tags, isWantedTag)
		},
	}
	builds, err := list.page(c)
	return mapSlice(builds, describe), err
}

func listTags(catalog *templateCatalog, name string) []tagInfo {
	tags := []tagInfo{}
	for _, version := range catalog.versionsOf(name) {
		build := catalog.describeVersion(version)
		for _, tag := range build.Tags {
			tags = append(tags, tagInfo{Tag: tag, BuildID: build.BuildID, CreatedAt: build.CreatedAt})
		}
	}
	return tags
}

func (s *server) addTags(c *call, in *tagsRequest) (any, error) {
	ref, err := s.resolveTemplate(c.Context(), c.caller, in.Target)
	if err != nil {
		return nil, err
	}
	if len(in.Tags) == 0 {
		return nil, errdefs.New(errdefs.Invalid, "the request has no tags").WithHint("give at least one")
	}
	for _, tag := range in.Tags {
		if err := image.ValidateTag(tag); err != nil {
			return nil, err
		}
	}

	var version templates.Status
	for _, tag := range in.Tags {
		version, err = s.Templates.Tag(c.Context(), c.caller, ref, translateTag(tag))
		if err != nil {
			return nil, err
		}
	}

	catalog, err := s.loadCatalog(c)
	if err != nil {
		return nil, err
	}
	return tagsReply{BuildID: catalog.describeVersion(version).BuildID, Tags: in.Tags}, nil
}

func (s *server) removeTags(c *call, in *tagsRequest) (any, error) {
	for _, tag := range in.Tags {
		if idempotency.AlreadyDone(c.Context()) {
			break
		}
		// A tag that is empty or contains a digest would make the reference name more than a tag.
		if err := image.ValidateTag(tag); err != nil {
			return nil, err
		}
		ctx := idempotency.WithSeed(c.Context(), tag)
		if err := s.Templates.Delete(ctx, c.caller, bareName(in.Name)+":"+translateTag(tag)); err != nil {
			return nil, err
		}
	}
	return nil, nil //nolint:nilnil // the reply has no body
}
