package templates

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// SaveDraft keeps the name and settings of a build whose source is yet to come, for as long as an upload. It returns the ID that the build will have.
func (s *Service) SaveDraft(ctx context.Context, caller *apikey.Key, req *paddock.BuildRequest) (string, error) {
	_, _, err := image.ParseNameAndTags(req.Name, req.Tags)
	draft, encodeErr := json.Marshal(req) // it has no logins yet
	if err := cmp.Or(err, encodeErr, checkSettings(req.TemplateSettings, s.Builder.Fleet.MaxResources())); err != nil {
		return "", err
	}
	id := idempotency.ID(ctx, ids.Build)
	return id, s.UploadAs(ctx, caller, ids.Derive(ids.Upload, id), bytes.NewReader(draft), -1)
}

// LoadDraft returns what Draft was given.
func (s *Service) LoadDraft(ctx context.Context, caller *apikey.Key, id string) (req *paddock.BuildRequest, err error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	err = s.readUpload(ctx, caller.Team, ids.Derive(ids.Upload, id), func(r io.Reader) error { return json.NewDecoder(r).Decode(&req) })
	if errdefs.Is(err, errdefs.NotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no build %.80q", id).WithHint("ask for another")
	}
	return req, err
}
