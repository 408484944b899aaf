package api

import (
	"context"
	"net/http"

	"github.com/paddock-run/paddock/internal/control/templates"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const templatePath = "/v1/templates/{template}"

// TemplateRef names a template in the path.
type TemplateRef struct {
	Template string `path:"template" doc:"The template, as NAME, NAME:TAG or NAME@DIGEST"`
}

func (s *server) addTemplateRoutes() {
	handle(s, s.listTemplates,
		newRoute("GET /v1/templates", "list-templates",
			"List the built-in templates, and every version of the team's own templates"))
	handle(s, s.getTemplate,
		newRoute("GET "+templatePath, "get-template",
			"Get a template, including the build progress of a built-in template"))
	handle(s, s.prepareTemplate,
		newRoute("POST "+templatePath+"/prepare", "prepare-template", "Build a built-in template before its first use"))
	handle(s, s.tagTemplate,
		newRoute("POST "+templatePath+"/tags", "tag-template", "Point a tag at a version of a template"))
	handle(s, s.deleteTemplate,
		newRoute("DELETE "+templatePath, "delete-template", "Delete a template, one of its versions, or a tag"))
	handleRaw(s, s.exportTemplate, tarType,
		newRoute("GET "+templatePath+"/export", "export-template", "Export a template as a tar archive of an OCI layout"))
}

func (s *server) listTemplates(ctx context.Context, _ *none) (*pageResponse[paddock.Template], error) {
	list, err := s.Templates.List(ctx, caller(ctx))
	return respondList(templateInfo, list, err)
}

func (s *server) getTemplate(ctx context.Context, in *TemplateRef) (*response[paddock.Template], error) {
	template, err := s.Templates.Get(ctx, caller(ctx), in.Template)
	return respond(templateInfo, template, err)
}

func (s *server) prepareTemplate(ctx context.Context, in *TemplateRef) (*response[paddock.Template], error) {
	template, err := s.Templates.Prepare(ctx, caller(ctx), in.Template)
	return respond(templateInfo, template, err)
}

type tagTemplateInput struct {
	TemplateRef

	Body paddock.TagRequest
}

func (s *server) tagTemplate(ctx context.Context, in *tagTemplateInput) (*response[paddock.Template], error) {
	template, err := s.Templates.Tag(ctx, caller(ctx), in.Template, in.Body.Tag)
	return respond(templateInfo, template, err)
}

func (s *server) deleteTemplate(ctx context.Context, in *TemplateRef) (*none, error) {
	return nil, s.Templates.Delete(ctx, caller(ctx), in.Template)
}

func (s *server) exportTemplate(w http.ResponseWriter, r *http.Request, in *TemplateRef) error {
	ctx := r.Context()
	out := &attachment{w: w}
	return out.finish(s.Templates.Export(ctx, caller(ctx), in.Template, out))
}

func templateInfo(status templates.Status) paddock.Template {
	manifest := status.Manifest
	info := paddock.Template{
		Name:        manifest.Name,
		Tags:        nonNil(status.Tags),
		BuiltIn:     status.CreatedAt.IsZero(),
		Description: manifest.Description,
		State:       string(status.State),
		Image:       manifest.Image,
		User:        manifest.User,
		Cwd:         manifest.Cwd,
		Start:       manifest.Start,
		Ready:       manifest.Ready,
		CPUs:        manifest.Resources.CPUs,
		Memory:      paddock.Size(manifest.Resources.Memory),
		Disk:        paddock.Size(manifest.Resources.Disk),
		CreatedAt:   optionalTime(status.CreatedAt),
	}
	if status.State == templates.Ready {
		info.Digest = manifest.Digest()
	}
	if status.State == templates.Building {
		info.Progress = &paddock.Progress{Step: status.Step, Percent: status.Percent}
	}
	return info
}
