package e2b

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type (
	draftRequest struct {
		size
		Name string   `json:"name"`
		Tags []string `json:"tags"`
		// Alias is the name as older clients give it. The team is always the key's.
		Alias      string `json:"alias"`
		Team       string `json:"teamID"`
		FreeDiskMB uint32 `json:"minFreeDiskMb"`
	}
	buildReason struct {
		Message string     `json:"message"`
		Step    string     `json:"step"`
		Entries []logEntry `json:"logEntries"`
	}
	buildStatus struct {
		Template string       `json:"templateID"`
		Build    string       `json:"buildID"`
		Status   string       `json:"status"`
		Logs     []string     `json:"logs"`
		Entries  []logEntry   `json:"logEntries"`
		Reason   *buildReason `json:"reason,omitempty"`
	}
)

func (s *server) buildRoutes() {
	route(s, "POST /v3/templates", http.StatusAccepted, s.draft)
	route(s, "GET /templates/{template}/files/{hash}", http.StatusCreated, s.uploadLink)
	route(s, "POST /v2/templates/{template}/builds/{build}", http.StatusAccepted, s.startBuild)
	route(s, "GET /templates/{template}/builds/{build}/status?logsOffset&limit", http.StatusOK, s.buildStatus)
	s.withToken("PUT /templatecontent/{subject}/{token}", scopedtoken.Upload, http.HandlerFunc(s.upload))
}

func (s *server) draft(c *call, in *draftRequest) (any, error) {
	text := cmp.Or(in.Name, in.Alias)
	tags := in.Tags
	name, tag := split(text)
	if strings.Contains(text, ":") || len(tags) == 0 {
		tags = slices.Concat([]string{tag}, tags)
	}
	req := &paddock.BuildRequest{Name: name + ":" + swapTag(tags[0]), Tags: each(tags, swapTag)}
	req.CPUs, req.Memory = in.shape().CPUs, paddock.Size(in.shape().Memory)
	// A sandbox's disk holds only what it writes, so all of it is free.
	if free := int64(in.FreeDiskMB) << 20; free > image.DefaultResources.Disk {
		req.Disk = paddock.Size(free)
	}
	id, err := s.Templates.SaveDraft(c.Context(), c.key, req)
	if err != nil {
		return nil, err
	}
	return map[string]any{"templateID": name, "buildID": uuidOf(id), "public": false, "names": []string{name}, "aliases": []string{name}, "tags": tags}, nil
}

// uploadOf is the ID of the files of a COPY. Their hash is the client's own affair.
func uploadOf(name, hash string) string { return ids.Derive(ids.Upload, nameOf(name)+" "+hash) }

func (s *server) uploadLink(c *call, _ *none) (any, error) {
	id := uploadOf(c.PathValue("template"), c.PathValue("hash"))
	present, err := s.Templates.RenewUpload(c.Context(), c.key, id)
	link := url.URL{Scheme: "http", Host: c.Host, Path: "/templatecontent/" + id + "/" + s.Passes.Token(scopedtoken.Upload, id, c.key.ID)}
	if c.TLS != nil || c.Header.Get("X-Forwarded-Proto") == "https" {
		link.Scheme = "https"
	}
	return map[string]any{"present": present, "url": link.String()}, err
}

func (s *server) upload(w http.ResponseWriter, r *http.Request) {
	middleware.Receive(w, r, func() {
		if err := s.Templates.UploadAs(r.Context(), middleware.Caller(r.Context()), r.PathValue("subject"), r.Body, r.ContentLength); err != nil {
			refuse(w, r, err)
		} else {
			writeJSON(w, http.StatusOK, none{})
		}
	})
}

func (s *server) startBuild(c *call, in *recipe) (any, error) {
	id := buildOf(c.PathValue("build"))
	req, err := s.Templates.LoadDraft(c.Context(), c.key, id)
	if err != nil {
		return nil, err
	}
	from, err := s.origin(c, in)
	if err == nil {
		err = in.describe(req, from, id)
	}
	if err != nil {
		return nil, err
	}
	// A ceiling narrows the internet, but refuses it if it leaves nothing of it.
	if _, err = s.Templates.StartDraft(c.Context(), c.key, id, req); errdefs.Is(err, errdefs.Forbidden) {
		req.Allow = nil
		_, err = s.Templates.StartDraft(c.Context(), c.key, id, req)
	}
	return nil, err
}

// origin takes an image for a template if one has its name, as a Dockerfile's FROM does.
func (s *server) origin(c *call, in *recipe) (from origin, err error) {
	from.name = cmp.Or(in.Image, "e2bdev/base")
	if in.Template != "" {
		if from.name, err = s.reference(c.Context(), c.key, in.Template); err != nil {
			return from, err
		}
	}
	status, err := s.Templates.Get(c.Context(), c.key, from.name)
	if standIn := standIns[strings.TrimSuffix(strings.TrimPrefix(from.name, "docker.io/"), ":latest")]; standIn != "" && errdefs.Is(err, errdefs.TemplateNotFound) {
		from.name = standIn
		status, err = s.Templates.Get(c.Context(), c.key, standIn)
	}
	if errdefs.Is(err, errdefs.TemplateNotFound) {
		return from, nil
	}
	// An image that has been imported as a template has no more of what E2B adds than one in a registry.
	if user := status.Manifest.User; in.Template != "" || user == defaultUser {
		from.user = cmp.Or(user, "root")
	}
	return from, err
}

func statusOf(b *database.Build) string {
	switch {
	case b.Error != nil:
		return "error"
	case b.EndedAt.IsZero():
		return "building"
	}
	return "ready"
}

var errEnough = errors.New("the log so far has been read")

func (s *server) buildStatus(c *call, _ *none) (any, error) {
	id := buildOf(c.PathValue("build"))
	out := buildStatus{Template: c.PathValue("template"), Build: c.PathValue("build"), Status: "waiting", Logs: []string{}, Entries: []logEntry{}}
	skip, skipErr := c.number("logsOffset", math.MaxInt32)
	limit, limitErr := c.number("limit", math.MaxInt32)
	build, err := s.Templates.GetBuild(c.Context(), c.key, id, false)
	if errdefs.Is(err, errdefs.NotFound) {
		_, err = s.Templates.LoadDraft(c.Context(), c.key, id)
		return out, err
	} else if err := cmp.Or(err, skipErr, limitErr); err != nil {
		return nil, err
	}
	var log string
	if _, err := s.Templates.FollowBuild(c.Context(), c.key, id, 0, func(part []byte) error { log = string(part); return errEnough }); !errors.Is(err, errEnough) {
		return nil, err
	}
	// Lines are counted, so one is shown only when it is whole.
	if build.EndedAt.IsZero() {
		log = log[:strings.LastIndex(log, "\n")+1]
	}
	lines := slices.Collect(strings.Lines(log))
	lines = lines[min(int(*cmp.Or(skip, new(int64))), len(lines)):]
	out.Logs = each(lines[:min(int(*cmp.Or(limit, new(int64(largestPage)))), len(lines))], func(line string) string { return strings.TrimRight(line, "\r\n") })
	out.Entries = each(out.Logs, func(line string) logEntry {
		return logEntry{At: cmp.Or(build.EndedAt, time.Now().UTC()), Level: "info", Message: line}
	})
	out.Status = statusOf(build)
	if build.Error != nil {
		out.Reason = &buildReason{Entries: []logEntry{}}
		out.Reason.Step, out.Reason.Message = blame(build.Error.Error())
	}
	return out, nil
}
