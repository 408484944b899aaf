package templates

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/template"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Draft keeps the name and settings of a build whose source is yet to come, for as long as an upload. It returns the ID that the build will have.
func (s *Service) Draft(ctx context.Context, caller *keys.Key, req *paddock.BuildRequest) (string, error) {
	_, _, err := template.Names(req.Name, req.Tags)
	draft, encodeErr := json.Marshal(req) // it has no logins yet
	if err := cmp.Or(err, encodeErr, checkSettings(req.TemplateSettings, s.Builder.Fleet.Largest())); err != nil {
		return "", err
	}
	id := once.ID(ctx, ident.Build)
	return id, s.UploadAs(ctx, caller, ident.Derive(ident.Upload, id), bytes.NewReader(draft), -1)
}

// Drafted returns what Draft was given.
func (s *Service) Drafted(ctx context.Context, caller *keys.Key, id string) (req *paddock.BuildRequest, err error) {
	if err := caller.Require(keys.Read); err != nil {
		return nil, err
	}
	err = s.readUpload(ctx, caller.Team, ident.Derive(ident.Upload, id), func(r io.Reader) error { return json.NewDecoder(r).Decode(&req) })
	if fault.Is(err, fault.NotFound) {
		return nil, fault.New(fault.NotFound, "there is no build %.80q", id).Next("ask for another")
	}
	return req, err
}
