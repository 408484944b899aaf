package api

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const buildPath = "/v1/builds/{build}"

// BuildRef names a build in the path.
type BuildRef struct {
	Build string `path:"build" doc:"The build's ID"`
}

func (s *server) addBuildRoutes() {
	handleRaw(s, s.uploadArchive, bytesType,
		newRoute("PUT /v1/uploads", "upload-archive",
			"Upload a build context or image as a plain or compressed tar archive").
			withRawBody(tarType).
			withResponse(http.StatusOK, documentResponse[paddock.Upload](s, "OK", jsonType)))
	handle(s, s.buildTemplate,
		newRoute("POST /v1/builds", "build-template", "Build a template").
			withStatus(http.StatusCreated).
			withDescription("A build that fails still has a successful response, with the reason in its `error` field."))
	handle(s, s.listBuilds,
		newRoute("GET /v1/builds", "list-builds", "List the team's recent builds, oldest first"))
	handle(s, s.getBuild,
		newRoute("GET "+buildPath, "get-build", "Get a build, or wait for it to end"))
	handle(s, s.cancelBuild,
		newRoute("POST "+buildPath+"/cancel", "cancel-build", "Cancel a build"))
	handleRaw(s, s.followBuild, eventsType,
		newRoute("GET "+buildPath+"/events", "follow-build", "Follow a build's output until it ends").
			withDescription("Server-sent events: `log`, with `{data}`; and finally `end` with the build, or `error` if the "+
				"stream fails."))
}

func (s *server) uploadArchive(w http.ResponseWriter, r *http.Request, _ *none) error {
	ctx := r.Context()
	serveUpload(w, r, func() (paddock.Upload, error) {
		id, err := s.Templates.Upload(ctx, caller(ctx), r.Body, r.ContentLength)
		return paddock.Upload{ID: id}, err
	})
	return nil
}

type buildTemplateInput struct{ Body paddock.BuildRequest }

func (s *server) buildTemplate(ctx context.Context, in *buildTemplateInput) (*response[paddock.Build], error) {
	build, err := s.Templates.StartBuild(ctx, caller(ctx), &in.Body)
	if err != nil {
		return nil, err
	}
	wait := in.Body.Wait == nil || *in.Body.Wait
	if wait {
		build, err = s.Templates.GetBuild(ctx, caller(ctx), build.ID, wait)
	}
	return respond(buildInfo, build, err)
}

func (s *server) listBuilds(ctx context.Context, in *Paging) (*pageResponse[paddock.Build], error) {
	fetch := func(page database.Page) ([]*database.Build, error) {
		return s.Templates.ListBuilds(ctx, caller(ctx), page)
	}
	sortKey := func(build *database.Build) (time.Time, string) { return build.CreatedAt, build.ID }
	return respondPage(*in, fetch, sortKey, buildInfo)
}

type getBuildInput struct {
	BuildRef

	Wait bool `query:"wait" doc:"Waits for the build to end before responding"`
}

func (s *server) getBuild(ctx context.Context, in *getBuildInput) (*response[paddock.Build], error) {
	build, err := s.Templates.GetBuild(ctx, caller(ctx), in.Build, in.Wait)
	return respond(buildInfo, build, err)
}

func (s *server) cancelBuild(ctx context.Context, in *BuildRef) (*response[paddock.Build], error) {
	build, err := s.Templates.CancelBuild(ctx, caller(ctx), in.Build)
	return respond(buildInfo, build, err)
}

type followBuildInput struct {
	BuildRef

	LastEventID int `header:"Last-Event-ID" minimum:"0" doc:"Resumes after the event with this ID"`
}

func (s *server) followBuild(w http.ResponseWriter, r *http.Request, in *followBuildInput) error {
	ctx := r.Context()
	return serveEvents(w, r, func(events *eventStream) error {
		// An event's ID is the offset in the log up to which the client has been sent whole characters.
		offset := in.LastEventID
		var partial []byte
		forward := func(data []byte) error {
			var text string
			text, partial = encodeOutput("text", slices.Concat(partial, data), true)
			offset += len(data)
			return events.send("log", strconv.Itoa(offset-len(partial)), paddock.OutputChunk{Data: text})
		}

		build, err := s.Templates.FollowBuild(ctx, caller(ctx), in.Build, offset, forward)
		if err != nil {
			return err
		}
		return events.send("end", "", buildInfo(build))
	})
}

func buildInfo(build *database.Build) paddock.Build {
	info := paddock.Build{
		ID:        build.ID,
		Template:  build.Template,
		State:     "running",
		Digest:    build.Digest,
		CreatedAt: build.CreatedAt,
		EndedAt:   optionalTime(build.EndedAt),
	}
	if build.Error != nil {
		info.State = "failed"
		info.Error = (*paddock.Error)(newProblem(build.Error))
	} else if info.EndedAt != nil {
		info.State = "succeeded"
	}
	return info
}
