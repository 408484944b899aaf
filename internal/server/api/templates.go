package api

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const templatePath, buildPath = "/v1/templates/{template}", "/v1/builds/{build}"

type (
	// InTemplate is the path of a call about one template.
	InTemplate struct {
		Template string `path:"template" doc:"NAME, NAME:TAG or NAME@DIGEST"`
	}
	tagInput struct {
		InTemplate

		Body paddock.TagRequest
	}
	buildInput struct{ Body paddock.BuildRequest }
	// InBuild is the path of a call about one build.
	InBuild struct {
		Build string `path:"build"`
	}
	getBuildInput struct {
		InBuild

		Wait bool `query:"wait" doc:"Reply when the build has ended"`
	}
	followBuildInput struct {
		InBuild

		LastEventID int `header:"Last-Event-ID" minimum:"0" doc:"Resumes after that event"`
	}
)

func (s *server) templateRoutes() {
	handle(s, operation("GET /v1/templates", "list-templates", "List the built-in templates, and every version of the team's"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.Page[paddock.Template]], error) {
			return answer(wholeList(templateInfo))(s.Templates.List(ctx, caller(ctx)))
		})
	handle(s, operation("GET "+templatePath, "get-template", "Show a template, with the progress of a built-in one's build"),
		func(ctx context.Context, in *InTemplate) (*reply[paddock.Template], error) {
			return answer(templateInfo)(s.Templates.Get(ctx, caller(ctx), in.Template))
		})
	handle(s, operation("POST "+templatePath+"/prepare", "prepare-template", "Build a built-in template ahead of its first use"),
		func(ctx context.Context, in *InTemplate) (*reply[paddock.Template], error) {
			return answer(templateInfo)(s.Templates.Prepare(ctx, caller(ctx), in.Template))
		})
	handle(s, operation("POST "+templatePath+"/tags", "tag-template", "Move a tag to a version"),
		func(ctx context.Context, in *tagInput) (*reply[paddock.Template], error) {
			return answer(templateInfo)(s.Templates.Tag(ctx, caller(ctx), in.Template, in.Body.Tag))
		})
	handle(s, operation("DELETE "+templatePath, "delete-template", "Delete a template, one version of it, or a tag"),
		func(ctx context.Context, in *InTemplate) (*struct{}, error) {
			return nil, s.Templates.Delete(ctx, caller(ctx), in.Template)
		})
	handleStream(s, operation("GET "+templatePath+"/export", "export-template", "Read a template as a tar of an OCI layout"), tarType,
		func(w http.ResponseWriter, r *http.Request, in *InTemplate) error {
			out := &attachment{w: w}
			return out.end(s.Templates.Export(r.Context(), caller(r.Context()), in.Template, out))
		})
}

func (s *server) buildRoutes() {
	upload := operation("PUT /v1/uploads", "upload-archive", "Send a build's context or image, as a tar archive, plain or compressed")
	upload.RequestBody = bytesBody(tarType)
	upload.Responses = map[string]*huma.Response{"200": s.jsonResponse("OK", "application/json", reflect.TypeFor[paddock.Upload]())}
	handleStream(s, upload, bytesType, func(w http.ResponseWriter, r *http.Request, _ *struct{}) error {
		return receive(w, r, func() (any, error) {
			id, err := s.Templates.Upload(r.Context(), caller(r.Context()), r.Body, r.ContentLength)
			return paddock.Upload{ID: id}, err
		})
	})
	start := operation("POST /v1/builds", "build-template", "Build a template")
	start.DefaultStatus = http.StatusCreated
	start.Description = "A build that fails is a result, with its `error`."
	handle(s, start, func(ctx context.Context, in *buildInput) (*reply[paddock.Build], error) {
		build, err := s.Templates.StartBuild(ctx, caller(ctx), &in.Body)
		if err == nil && (in.Body.Wait == nil || *in.Body.Wait) {
			build, err = s.Templates.GetBuild(ctx, caller(ctx), build.ID, true)
		}
		return answer(buildInfo)(build, err)
	})
	handle(s, operation("GET /v1/builds", "list-builds", "List the team's recent builds, oldest first"),
		func(ctx context.Context, in *Paging) (*reply[paddock.Page[paddock.Build]], error) {
			return pageOf(*in, func(page database.Page) ([]*database.Build, error) {
				return s.Templates.ListBuilds(ctx, caller(ctx), page)
			},
				func(b *database.Build) (time.Time, string) { return b.CreatedAt, b.ID }, buildInfo)
		})
	handle(s, operation("GET "+buildPath, "get-build", "Show a build, or wait for its end"),
		func(ctx context.Context, in *getBuildInput) (*reply[paddock.Build], error) {
			return answer(buildInfo)(s.Templates.GetBuild(ctx, caller(ctx), in.Build, in.Wait))
		})
	handle(s, operation("POST "+buildPath+"/cancel", "cancel-build", "Cancel a build"),
		func(ctx context.Context, in *InBuild) (*reply[paddock.Build], error) {
			return answer(buildInfo)(s.Templates.CancelBuild(ctx, caller(ctx), in.Build))
		})
	events := operation("GET "+buildPath+"/events", "follow-build", "Follow a build's log, and its end")
	events.Description = "Events: `log`, with `{data}`; and last `end` with the build, or `error` with a problem."
	handleStream(s, events, eventsType, s.followBuild)
}

func (s *server) followBuild(w http.ResponseWriter, r *http.Request, in *followBuildInput) error {
	return serveEvents(w, r, func(events *eventStream) error {
		var held []byte
		offset := in.LastEventID
		build, err := s.Templates.FollowBuild(r.Context(), caller(r.Context()), in.Build, offset, func(part []byte) error {
			var chunk paddock.OutputChunk
			chunk.Data, held = encode("text", slices.Concat(held, part), true)
			offset += len(part)
			return events.send("log", strconv.Itoa(offset-len(held)), chunk)
		})
		if err != nil {
			return err
		}
		return events.send("end", "", buildInfo(build))
	})
}

func templateInfo(status templates.Status) paddock.Template {
	m := status.Manifest
	info := paddock.Template{
		Name: m.Name, Tags: append([]string{}, status.Tags...), BuiltIn: status.CreatedAt.IsZero(), Description: m.Description, State: string(status.State),
		Image: m.Image, User: m.User, Cwd: m.Cwd, Start: m.Start, Ready: m.Ready,
		CPUs: m.Resources.CPUs, Memory: paddock.Size(m.Resources.Memory), Disk: paddock.Size(m.Resources.Disk), CreatedAt: optionalTime(status.CreatedAt),
	}
	if status.State == templates.Ready {
		info.Digest = m.Digest()
	}
	if status.State == templates.Building {
		info.Progress = &paddock.Progress{Step: status.Step, Percent: status.Percent}
	}
	return info
}

func buildInfo(b *database.Build) paddock.Build {
	info := paddock.Build{ID: b.ID, Template: b.Template, State: "running", Digest: b.Digest, CreatedAt: b.CreatedAt, EndedAt: optionalTime(b.EndedAt)}
	if b.Error != nil {
		info.State = "failed"
		info.Error = (*paddock.Error)(newProblem(b.Error))
	} else if info.EndedAt != nil {
		info.State = "succeeded"
	}
	return info
}
